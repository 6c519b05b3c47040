"""The files of statistics packages: Stata, SAS, SPSS and Weka. Each is read whole."""

import io
from collections.abc import Callable
from typing import Any

import pandas as pd

from rankfold.config.input import Format, InputSettings
from rankfold.errors import ConfigError, DataError
from rankfold.tables.readers.arrow import read_frame
from rankfold.tables.readers.raw import RawTable
from rankfold.tables.sources.files import File

_XPORT_ZERO = 16.0**-65
"""pandas reads the zero of a SAS transport file as this, the format's smallest number."""


def read_package(file: File, kind: Format, settings: InputSettings) -> RawTable:
    with file.open() as stream:
        content = stream.read()
    if kind == "arff":
        frame = _arff(content.decode(settings.encoding or "utf-8-sig"))
    elif kind == "sas":
        frame = _sas(content, settings.encoding)
    else:
        frame = _labelled(_stata if kind == "stata" else _spss, content)
    return read_frame(frame, settings)


def _labelled(read: Callable[[io.BytesIO, bool], Any], content: bytes) -> Any:
    """A column whose values all have labels is a category. One with a few stays numbers."""
    frame = read(io.BytesIO(content), True)
    partly = [
        name
        for name in frame.select_dtypes("category")
        if not all(isinstance(level, str) for level in frame[name].cat.categories)
    ]
    if partly:
        frame[partly] = read(io.BytesIO(content), False)[partly]
    return frame


def _stata(stream: Any, labels: bool) -> Any:
    return pd.read_stata(stream, convert_categoricals=labels)


def _spss(stream: Any, labels: bool) -> Any:
    try:
        import pyreadstat
    except ImportError:
        raise ConfigError("It is an SPSS file: pip install 'rankfold[spss]'.") from None
    return pyreadstat.read_sav(stream, apply_value_formats=labels)[0]


def _sas(content: bytes, encoding: str | None) -> Any:
    if content.startswith(b"HEADER RECORD"):
        frame = pd.read_sas(io.BytesIO(content), format="xport", encoding=encoding or "latin-1")
        return frame.replace(_XPORT_ZERO, 0.0)
    return pd.read_sas(io.BytesIO(content), format="sas7bdat", encoding=encoding or "infer")


def _arff(text: str) -> Any:
    from scipy.io.arff import loadarff

    try:
        records, attributes = loadarff(io.StringIO(text, newline=None))
    except (NotImplementedError, UnicodeEncodeError):
        raise DataError(
            "ARFF with string attributes, or with levels that are not ASCII, cannot be read. "
            "Save it as CSV."
        ) from None
    frame = pd.DataFrame(records)
    for name in attributes.names():
        kind, levels = attributes[name]
        if kind == "nominal":
            cells = frame[name].str.decode("ascii")
            frame[name] = pd.Categorical(cells.where(cells != "?"), list(dict.fromkeys(levels)))
    return frame
