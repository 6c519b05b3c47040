"""Expected failures. The command prints their message alone and exits with their status."""


class RankfoldError(Exception):
    exit_status = 1


class ConfigError(RankfoldError, ValueError):
    """A setting, option or path is wrong."""

    exit_status = 2


class DataError(RankfoldError, ValueError):
    """The data cannot be used, so trying again will not help."""

    exit_status = 3
