"""plotly.js, which draws the charts. It is ten times the size of all else on a page."""

import re
import zlib
from base64 import b64encode
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

_BORROWED = re.compile(r'<script id="library" src="[^"]*"></script>')
"""A user's text cannot match this, since the templates escape it."""


def self_contained(page: Path, target: Path) -> Path:
    """`page` if it holds the script. Otherwise `target`, written as a copy that does."""
    text, replaced = _BORROWED.subn(lambda _: embedded(), page.read_text("utf-8"))
    if not replaced:
        return page
    target.write_text(text, "utf-8")
    return target


def borrowed() -> str:
    """A tag for the installed script, which serves only where the page was written."""
    return f'<script id="library" src="{_script().as_uri()}"></script>'


@cache
def embedded() -> str:
    return f'<script id="library" type="text/plain">{packed(_script().read_bytes())}</script>'


def packed(content: bytes) -> str:
    """As page.js unpacks it. Higher levels take twice the time to save a tenth."""
    return b64encode(zlib.compress(content, level=2)).decode()


@cache
def _script() -> Path:
    found = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    return Path(str(found)).absolute()
