"""Every record of a text file is used or set aside, or else the file is refused."""

import random
import re

import pandas as pd
import pytest

from rankfold.config.input import InputSettings
from rankfold.config.validation import ValidationSettings
from rankfold.errors import DataError
from rankfold.tables import open_table
from rankfold.validation import check_training


def lines(count=40):
    return [f"{n}.5,{n * 7 % 11}.25,{n * 3 % 13}.75,ok" for n in range(count)]


@pytest.fixture
def read(tmp_path):
    def opened(rows, keep_ragged=False, header="a,b,c,note", newline="\n", **options):
        (path := tmp_path / "t.csv").write_bytes(newline.join([header, *rows, ""]).encode())
        return open_table(str(path), InputSettings(**options), keep_ragged=keep_ragged)

    return opened


@pytest.mark.parametrize("marks", [('"', '"'), ('"5 inch', '"6 inch'), ('"about', '6"')])
def test_two_stray_quotes_swallow_no_rows(read, marks):
    rows = lines()
    rows[5], rows[20] = rows[5].replace("ok", marks[0]), rows[20].replace("ok", marks[1])
    with pytest.raises(DataError, match=r"Line 7 has a stray quote.*input\.quotes"):
        read(rows)
    assert read(rows, quotes=False).column("note").to_pylist()[5:21:15] == list(marks)
    table = read(rows, keep_ragged=True)
    assert table.rows + len(table.ragged) == 40
    assert (table.ragged[0].line, table.ragged[0].text) == (7, rows[5])


def test_a_cell_that_really_holds_records_needs_the_users_word(read):
    rows = lines()
    rows[5] = rows[5].replace("ok", '"pasted:\n1.5,2.5,3.5,x\n"')
    with pytest.raises(DataError, match=r"Line 7 .*input\.quotes"):
        read(rows)
    assert read(rows, quotes=True, chunk_mb=1e-4).rows == 40


def test_a_cell_with_a_comma_and_a_line_break_is_no_record(read):
    cells = ['"a,""b""\nc"', '"12 Main St,\nLeeds"', '"note\n"']
    rows = [f"{cell},1.5" for cell in cells] + ["d,2.5"]
    assert read(rows, header="note,x", numeric=["x"]).rows == 4


def test_paragraphs_with_commas_and_a_number_are_no_records(read):
    rows = lines()
    rows[5] = rows[5].replace(
        "ok", '"Seal, shaft, and pump were checked\non May 3, 2024, by hand."'
    )
    assert read(rows).rows == 40


@pytest.mark.parametrize("mark", [", ", "\t"])
def test_stray_quotes_among_words_swallow_no_rows(read, mark):
    rows = [f"{n}.5|{n % 7}.25|pump is on|valve is off|all is ok" for n in range(40)]
    rows[5], rows[20] = (rows[at].replace("all is ok", '"') for at in (5, 20))
    with pytest.raises(DataError, match="Line 7 has a stray quote"):
        read([row.replace("|", mark) for row in rows], header=mark.join("abcde"))


def test_a_ragged_line_is_refused_by_its_number(read):
    rows = lines()
    rows[3] = rows[3].replace("ok", '"two\nlines"')
    rows[30] += ",extra"
    with pytest.raises(DataError, match=r"Line 33 has 5 fields .*input\.last_line.*--quarantine"):
        read(rows, chunk_mb=1e-4)
    assert read(rows, last_line=32).rows == 30


@pytest.mark.slow
def test_a_ragged_line_reaches_the_quarantine(read, tmp_path):
    rows = lines(200)
    rows[30] = "30.5,1.25"
    settings = ValidationSettings(quarantine=tmp_path / "bad.csv")
    assert check_training(read(rows, keep_ragged=True), settings).dataset.rows == 199
    (reason,) = pd.read_csv(tmp_path / "bad.csv")["quarantine_reason"]
    assert re.search(r"line 32 .*2 fields.*30\.5,1\.25", reason)


SOUND = ["ok", "ok", "ok", "ok", '5" pipe', '"a, b"', '"two\nlines"', '"say ""x""\n\nthen, go"', ""]
STRAY = ['"', '"5 inch', '"see above']


def damaged_at_random(seed):
    """The header, and the records. Each has its number in the column a."""
    rng = random.Random(seed)
    place, records = rng.randrange(4), []
    for number, line in enumerate(lines(rng.randint(15, 50))):
        cells = line.split(",")[:3]
        fault = rng.random() if number else 1
        cells.insert(place, rng.choice(STRAY if fault < 0.07 else SOUND))
        if 0.07 <= fault < 0.14:
            cells = rng.choice([[*cells, "9.5"], line.split(",")[:2]])
        records.append(",".join(cells))
    names = ["a", "b", "c"]
    names.insert(place, "note")
    return ",".join(names), records


@pytest.mark.slow
def test_records_equal_rows_used_plus_rows_set_aside(read):
    for seed in range(40):
        header, records = damaged_at_random(seed)
        options = {"newline": ["\n", "\r\n"][seed % 2], "chunk_mb": [24, 24, 4e-4][seed % 3]}
        table = read(records, True, header, **options)
        aside = [int(re.search(r"(\d+)\.5", line.text)[1]) for line in table.ragged]
        used = table.numbers.resident[:, 0].astype(int).tolist()
        assert sorted(used + aside) == list(range(len(records))), seed
        if aside:
            with pytest.raises(DataError, match=f"Line {table.ragged[0].line} "):
                read(records, False, header, **options)
