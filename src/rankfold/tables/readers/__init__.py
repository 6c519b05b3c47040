"""One reader for each format. `reading` is the way in."""

from collections.abc import Sequence

from rankfold.config.input import InputSettings
from rankfold.tables.readers.raw import Leftovers, RawTable
from rankfold.tables.sources.files import File


def read(file: File, settings: InputSettings, known: Sequence[str]) -> RawTable:
    from rankfold.tables.readers.reading import read_file

    return read_file(file, settings, known, Leftovers())
