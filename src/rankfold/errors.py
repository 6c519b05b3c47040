"""Expected failures. The command prints their message alone and exits with their status."""

from rankfold.privacy import redact


class RankfoldError(Exception):
    """Unless it is of a kind below, the fault may pass, and unattended runs try again."""

    exit_status = 1

    def __str__(self) -> str:
        return redact(super().__str__())  # Prefect and MLflow store this text


class ConfigError(RankfoldError, ValueError):
    """A setting, option or path is wrong."""

    exit_status = 2


class DataError(RankfoldError, ValueError):
    """The data cannot be used, so trying again will not help."""

    exit_status = 3
