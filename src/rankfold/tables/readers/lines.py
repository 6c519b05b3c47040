"""A text file as blocks of whole lines in UTF-8, and what libraries can tell of its dialect."""

import codecs
import re
from collections.abc import Generator, Sequence

import pyarrow as pa

from rankfold.errors import DataError
from rankfold.tables import limits
from rankfold.tables.sources.files import File

# With more rivals, a lone "café" is given to the wrong one.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "euc_kr")
# In these "°C" is one character, so they are offered only where words are mostly high bytes.
_WIDER_ENCODINGS = ("cp949", "cp932")
_PLAIN_ASCII = re.compile(rb"[\t\n\r -~]*")
_HIGH_BYTES = re.compile(rb"[\x80-\xff]{3}")
_FIELD = re.compile(rb'[^,;"\t\r\n]+')
_ENCODING_SAMPLE = 2**20
_DIALECT_SAMPLE = 4000
_SPLIT_NUMBERS = re.compile(r"(^|,)[-\d.]+([ ;\t|]+[-\d.]+)+(,|$)")
"""As in `1,5 2,5`, where the commas may well be inside the numbers."""


def find_encoding(file: File) -> str:
    with file.open() as stream:
        head = stream.read(_ENCODING_SAMPLE)
    if _PLAIN_ASCII.fullmatch(head):  # Spares the library's 0.15 s of loading.
        return "utf-8"
    import chardet

    # The library judges by language, and a few words are lost in a sea of digits. So it gets
    # only the fields in doubt. UTF-16, which has zero bytes, cannot be cut up like that.
    fields = dict.fromkeys(_FIELD.findall(head))
    words = (
        head if b"\0" in head else b"".join(each + b"," for each in fields if not each.isascii())
    )
    offered = _ENCODINGS + (_WIDER_ENCODINGS if _HIGH_BYTES.search(words) else ())
    found = chardet.detect(
        words, max_bytes=_ENCODING_SAMPLE, include_encodings=offered, prefer_superset=True
    )
    if found["encoding"] is None:
        raise DataError(
            "It is not text. If it is Parquet, Excel or another kind of table, "
            "give it that extension or set input.format. If it is text, set input.encoding."
        )
    name = codecs.lookup(found["encoding"]).name
    # Bytes past the sample are most likely UTF-8, and a byte-order mark is dropped later.
    is_utf8 = name == "utf-8-sig" or (head.isascii() and not name.startswith("utf-16"))
    return "utf-8" if is_utf8 else name


def find_delimiter(lines: Sequence[str]) -> str:
    # The lines at the top may be titles, and the library is slow on a large sample.
    sample = ""
    filled = [line.strip(" \r\n") for line in lines[:300] if line.strip()]
    for line in reversed([line for line in filled if not line.startswith("#")][-20:] or filled):
        sample = f"{line[:_DIALECT_SAMPLE]}\n{sample}"
        if len(sample) > _DIALECT_SAMPLE:
            break
    if not sample:
        raise DataError("It is empty.")
    candidates = [each for each in ",;\t| " if each in sample]
    if len(candidates) < 2:  # Nothing to choose, and the library takes 0.2 s to import.
        return "".join(candidates) or ","
    import clevercsv

    dialect = clevercsv.Detector().detect(sample, delimiters=candidates)
    doubtful = all(map(_SPLIT_NUMBERS.search, filled[:20]))
    if dialect is None or (dialect.delimiter == "," and doubtful):
        raise DataError("What separates its fields is unclear. Set input.delimiter.")
    return str(dialect.delimiter or ",")


def blocks_of(file: File, encoding: str, size: int, skip: int = 0) -> Generator[bytes, None, None]:
    """Blocks of about `size` bytes, after the first `skip`. None ends inside a row."""
    with file.open() as raw:
        stream = pa.transcoding_input_stream(pa.PythonFile(raw, "r"), encoding, "utf-8")
        rest = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
        stream.read(max(0, skip - len(rest)))
        rest = rest[skip:]
        while fresh := stream.read(max(size, len(rest))):
            block = rest + fresh
            end = _last_row_end(block)
            if len(block) - end > limits.LINE_BYTES:
                raise DataError(
                    f"It has a line of more than {limits.LINE_BYTES >> 20} MB, which is the limit."
                )
            rest = block[end:]
            if end:
                yield block[:end]
        if rest:
            yield rest


def _last_row_end(block: bytes) -> int:
    """Where the last line ends that is not inside quotes, or 0."""
    newline = b"\n" if b"\n" in block else b"\r"
    last = end = block.rfind(newline) + 1
    if b'"' not in block:
        return last
    quotes = block.count(b'"', 0, end)
    while quotes % 2:
        if last - end > 2**16:
            return last  # No cell is that long, so the odd quote is an inch sign or the like.
        before = block.rfind(newline, 0, end - 1) + 1
        quotes -= block.count(b'"', before, end)
        end = before
    return end
