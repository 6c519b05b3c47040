"""Keeps the secrets of URLs out of messages and records, and the libraries from calling home.

Any user part and any query value may be a secret, so all of them are hidden.
"""

import os
import re
from urllib.parse import quote, quote_plus, unquote

_HIDDEN = "***"
_URL = re.compile(
    r"""(?<![\w+])[\w+]+://
    (?: [^\s:/@]+ : (?!\d+(?![\w@%-])) [^\n@]* @ )?  # a password may hold blanks; a port is none
    (?: \S* [^\s.,:;'")] )?                          # what ends a sentence is not the URL's
    """,
    re.VERBOSE,
)
_QUERY_ALONE = re.compile(r"""(?<=\S\?)[\w.%-]+=\S*[^\s.,:;'")]""")
_CHAINED = re.compile(r"::(?=\w+://)")
VARIABLE = re.compile(r"\$\{(\w+)\}")
"""In a URL, `${NAME}` stands for that environment variable."""
_SHORTEST_SECRET = 4
"""A shorter value, such as the 1 of `?page=1`, would match all over a message."""
_SWITCHES = {
    "DO_NOT_TRACK": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}


def disable_telemetry() -> None:
    """Call before importing Prefect or MLflow. A switch that the user has set is left alone."""
    for name, value in _SWITCHES.items():
        os.environ.setdefault(name, value)


def redact_url(url: str) -> str:
    """One whole URL without its user part and its query's values. A path stays as it is."""
    return "::".join(_split(link)[0] for link in _CHAINED.split(url))


def redact(text: str) -> str:
    """A message, with each URL in it redacted."""
    text = _URL.sub(lambda found: redact_url(found[0]), text)
    return _QUERY_ALONE.sub(lambda found: _split_query(found[0])[0], text)


def without_secrets(text: str, url: str) -> str:
    """A library's message about `url`, which may quote a secret alone or in another spelling."""
    secrets = [secret for link in _CHAINED.split(url) for secret in _split(link)[1]]
    secrets += [os.environ.get(name, "") for name in VARIABLE.findall(url)]
    spellings = {
        spelling
        for secret in secrets
        if len(secret) >= _SHORTEST_SECRET
        for spelling in (secret, unquote(secret), quote(secret, safe=""), quote_plus(secret))
    }
    for spelling in sorted(spellings, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_]|://)", _HIDDEN, text)
    return redact(text)


def _split(url: str) -> tuple[str, list[str]]:
    """What may be shown of a URL, and what may not."""
    scheme, separator, rest = url.partition("://")
    if not separator:
        return url, []
    user = _user_part(rest)
    secrets = [user, *user.split(":", 1)] if user else []
    if "?" in user:  # either a password holds the ?, or a query value holds the @
        return f"{scheme}://{_HIDDEN}", secrets + _split_query(rest.partition("?")[2])[1]
    place, mark, query = re.split(r"(\?|[;#](?=[\w.-]+=)|\Z)", rest[len(user) :], maxsplit=1)
    if query and ("=" in query or "http" in scheme.lower()):  # in an object store, ? is a glob
        query, values = _split_query(query)
        secrets += values
    return f"{scheme}://{_HIDDEN if user else ''}{place}{mark}{query}", secrets


def _user_part(rest: str) -> str:
    """People paste passwords unescaped, so one may hold a /, a ? or an @."""
    if re.match(r"(?:\[[\w:]*\]|[^:/?@]*)(?:[/?]|\Z)", rest):  # a host alone
        return ""
    looks_whole = re.match(r"[^/?]*(?::\d+|@[^/?]*)(?:/|\?[\w.-]+=)", rest)
    return (rest.partition("?")[0] if looks_whole else rest).rpartition("@")[0]


def _split_query(query: str) -> tuple[str, list[str]]:
    shown, values = [], []
    for parameter in query.split("&"):
        # A token alone may end in the = of base64, and is then no name.
        name = named[0] if (named := re.match(r"[\w.%-]+=(?=[^=])", parameter)) else ""
        shown.append(name + _HIDDEN)
        values.append(parameter.removeprefix(name))
    return "&".join(shown), values
