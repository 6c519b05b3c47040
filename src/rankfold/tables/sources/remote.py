"""Bytes from another machine. A failure to get them says nothing about the data."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.client import responses
from pathlib import Path
from typing import IO, Any

from rankfold.errors import ConfigError, RankfoldError
from rankfold.tables import limits
from rankfold.tables.sources.locations import access_error, expand, explain, file_system_of

_SILENCE_SECONDS = 120
"""A server that builds an export on request may think for a minute before its first byte."""
_CHUNK_BYTES = 2**20
"""Large enough that Python's loop costs nothing beside the network."""
_ASK_AGAIN = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS)


def download(url: str, path: Path) -> None:
    """One plain request, which any server can answer and which gives one version of the file."""
    import requests

    try:
        with requests.get(
            expand(url),
            stream=True,
            timeout=_SILENCE_SECONDS,
            headers={"Accept-Encoding": "identity"},
        ) as response:
            status = response.status_code
            if status != HTTPStatus.OK:
                passing = status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _ASK_AGAIN
                answer = f"{status} {responses.get(status, '')}".strip()
                raise (RankfoldError if passing else ConfigError)(f"The server answered {answer}.")
            with path.open("wb") as file:
                for chunk in response.iter_content(_CHUNK_BYTES):
                    file.write(chunk)
                    limits.check_expansion(response.raw.tell(), file.tell())
    except requests.RequestException as error:
        root: BaseException = error
        while root.__context__:  # The outer messages repeat the address and hide the cause.
            root = root.__context__
        raise access_error(error)(f"It cannot be downloaded: {explain(root, url)}.") from None


@contextmanager
def open_remote(url: str) -> Iterator[IO[bytes]]:
    with _reaching(url):
        system, path = file_system_of(url)
        stream = system.open(path)
    with stream:
        yield io.BufferedReader(_RemoteStream(stream, url))


def remote_version(url: str) -> object:
    """Something that changes when the file does."""
    with _reaching(url):
        system, path = file_system_of(url)
        system.invalidate_cache()
        facts = {key.lower(): value for key, value in system.info(path).items()}
    return tuple(str(facts.get(key)) for key in ("size", "etag", "mtime", "created"))


@contextmanager
def _reaching(url: str) -> Iterator[None]:
    try:
        yield
    except RankfoldError:
        raise
    except Exception as error:  # Each file system raises errors of its own.
        raise access_error(error)(f"It cannot be read: {explain(error, url)}.") from None


class _RemoteStream(io.RawIOBase):
    """Names a failure where it arises. Higher up, it would look like a damaged file."""

    def __init__(self, stream: Any, url: str) -> None:
        self._stream, self._url = stream, url

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._stream.seek(offset, whence)
        return int(self._stream.tell())

    def readinto(self, buffer: Any) -> int:
        with _reaching(self._url):
            content = self._stream.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)
