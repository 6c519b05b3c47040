"""Delimited text as people save it gives the numbers of the clean file, or a clear refusal."""

import csv
import gzip
import io
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankfold.config.input import InputSettings
from rankfold.errors import DataError
from rankfold.tables import open_table

ROWS = "a,1.5,1200.25,-3\nb,2.5,980.5,7\nc,0.125,3400.0,11\nd,4.0,15.75,-2\n"
CLEAN = "site,temp,flow,load\n" + ROWS
NUMBERS = [[1.5, 1200.25, -3], [2.5, 980.5, 7], [0.125, 3400, 11], [4, 15.75, -2]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def opened(content, name="table.csv", layout=None, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(str(path), InputSettings(**options), layout=layout)

    return opened


FORMS = {
    "semicolons and decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200").replace("3400", "3.400"),
    "thousands blanks": GERMAN.replace("1200", "1\N{NO-BREAK SPACE}200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "runs of blanks": "  " + CLEAN.replace(",", "   ").replace("\n", " \n "),
    "blank after comma": CLEAN.replace(",", ", "),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "title": "Plant report, March\n\n" + CLEAN,
    "padded title": "Plant report,,,\nRows,4,,\n,,,\n" + CLEAN,
    "long preamble": "# a remark on the instrument\n" * 8 + CLEAN,
    "separator hint": "sep=;\n" + GERMAN,
    "group row": ",Inlet,,Outlet\n" + CLEAN,
    "units row": "site,temp,flow,load\n,°C,kg/h,%\n" + ROWS,
    "units with digits": "site,temp,flow,load\n-,m/s2,m3/h,1\n" + ROWS,
    "NumPy's header": "# " + CLEAN.replace(",", " "),
    "ruled header": "site,temp,flow,load\n----,----,----,----\n" + ROWS,
    "R row names": "temp,flow,load\n" + ROWS,
    "blanks in names": " site , temp,flow ,load \n" + ROWS,
    "empty rows": CLEAN.replace("\nb", "\n\n,,,\n  \nb") + ",,,\n\n",
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "delimiter after rows only": "site,temp,flow,load\n" + ROWS.replace("\n", ",\n"),
    "accountants' negatives": CLEAN.replace("-3", "(3)").replace("-2", "2-"),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "currency and percent": CLEAN.replace("980.5", "$980.5").replace("0.125", "12.5%"),
    "line break in a cell": CLEAN.replace("\nb,", '\n"b\nand, more",'),
    "inch sign": CLEAN.replace("\nb,", '\n5" pipe,'),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_the_clean_file(read, form):
    layout = read(CLEAN).layout
    for table in (read(FORMS[form]), read(FORMS[form], layout=layout, chunk_mb=1e-5)):
        assert table.features == ("temp", "flow", "load")
        np.testing.assert_array_equal(table.numbers.resident, NUMBERS)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Temp °C °F µm", "latin-1"),
        ("café", "latin-1"),
        ("똠방 압력", "cp949"),
        ("Größe", "cp1252"),
        ("온도", "cp949"),
        ("T1 [°C] T2 [°C] µS/cm", "cp1252"),
        ("温度 压力", "gbk"),
        ("溫度", "big5"),
        ("気温 降水量", "cp932"),
        ("Давление", "cp1251"),
    ],
)
def test_encodings(read, name, encoding):
    assert read(CLEAN.replace("temp", name).encode(encoding)).features[0] == name


def test_an_accent_past_the_sample_names_the_setting(read):
    content = (CLEAN + ROWS * 20_000 + "é,1,2,3\n").encode("latin-1")
    with pytest.raises(DataError, match=r"input\.encoding"):
        read(content)
    assert read(content, encoding="latin-1").column("site")[-1].as_py() == "é"


def test_packed_files(read):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        packed.writestr("export/table.csv", CLEAN)
        packed.writestr("__MACOSX/._table.csv", b"\0\1")
    for table in (
        read(gzip.compress(CLEAN.encode()), "t.csv.GZ"),
        read(archive.getvalue(), "t.zip"),
    ):
        np.testing.assert_array_equal(table.numbers.resident, NUMBERS)


def test_no_header_loses_no_row(read):
    assert read(ROWS).features == ("column_2", "column_3", "column_4")
    assert read("Report\n" + ROWS).rows == 4
    assert read("2024-01-01,,,\n" + ROWS).rows == 5
    assert read("z,oops,1.5,2\n" + ROWS).profile.broken.tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    "header",
    ["0,1", "0,1,2", "0,1,2,3,4,5", "900,902,905,911", "2019,2020,2021", "400.5,401.0,401.5"],
)
def test_numbers_as_names(read, header):
    values = np.random.default_rng(0).normal(size=(12, header.count(",") + 1)).round(4)
    table = read("\n".join([header, *(",".join(map(str, row)) for row in values)]))
    assert table.features == tuple(header.split(","))
    np.testing.assert_array_equal(table.numbers.resident, values)


def test_a_first_row_that_could_be_either_is_refused(read):
    content = "7011,5230,9104\n" + "1.5,2.5,0.5\n0.5,1.5,2.25\n" * 4
    with pytest.raises(DataError, match=r"input\.header_rows"):
        read(content)
    assert (read(content, header_rows=1).rows, read(content, header_rows=0).rows) == (8, 9)


def test_a_first_row_of_words_is_not_taken_for_units(read):
    for row in ("z,Bad,Bad,Bad", "a,low,low,low", "z,oops,,", "r1,low,low,low"):
        assert read(f"site,temp,flow,load\n{row}\n{ROWS}").profile.broken[0] == 1


def test_an_index_without_a_name_is_no_feature(read):
    assert read(",x,y\n5,1.5,2\n2,0.5,7\n9,4,1\n").carried == ("row_name",)


def test_repeated_names_take_their_group(read):
    content = "Temp,,Flow,\nmin,max,min,max\n1.5,2,3,4.5\n2,7.5,1,9\n"
    table = read(content)
    assert table.features == ("Temp min", "Temp max", "Flow min", "Flow max")
    assert not read(content, layout=table.layout).absent
    assert read(content.replace("Temp,,Flow,", "Temp,Temp,Flow,Flow")).features == table.features
    assert read("x,x,y\n1.5,2,3\n2,7.5,1\n").features == ("x", "x_2", "y")


def test_a_mark_that_reads_both_ways_is_refused(read):
    content = "a\tb\n1,234\t5,678\n2,345\t9,100\n"
    with pytest.raises(DataError, match=r"'1,234'.*input\.decimal"):
        read(content)
    assert read(content, decimal=".").numbers.resident[0, 0] == 1234
    assert read(content, decimal=",").numbers.resident[0, 0] == 1.234


def test_a_short_batch_takes_the_mark_of_training(read):
    batch = read("site;temp;flow;load\na;2;1.200;3\n", layout=read(GERMAN).layout)
    assert batch.numbers.resident.tolist() == [[2, 1200, 3]]


def test_gap_spellings(read):
    gaps = ["", "NA", "n/a", "NaN", "null", "-", "?", "#N/A", "#DIV/0!", " ", "Bad", "-999.0"]
    content = "x,y\n1.5,2.5\n" + "".join(f"{gap},{gap and 1}.5\n" for gap in gaps) + "NA,NA\n"
    table = read(content, missing_values=["Bad", -999])
    assert table.rows == len(gaps) + 2
    assert table.profile.gaps.count.tolist() == [len(gaps) + 1, 1]


def test_transposed(read):
    table = read("gene,s1,s2,s3\nabc,1.5,2,3\nxyz,7,5.5,6\n", transpose=True)
    assert (table.features, table.carried) == (("abc", "xyz"), ("gene",))
    assert table.numbers.resident.tolist() == [[1.5, 7], [2, 5.5], [3, 6]]


BROKEN = {
    "empty": (b"", "empty"),
    "blank lines": (b"\n \n", "empty"),
    "header only": (b"site,temp,flow\n", "no rows"),
    "binary": (np.random.default_rng(0).bytes(4000), "not text"),
    "cut short": (CLEAN[:-9].encode(), "cut short"),
    "remark among the rows": (f"{CLEAN}Pump changed\n{ROWS}".encode(), "Line 6 has 1 field "),
    "open quote": (b'x,y,note\n1.5,2,a\n2.5,1,b\n4,3,c\n7,1,d\n3,4,"e\n5,6,f\n', "never closed"),
    "commas or blanks": (b"-570,69 1,75\n980,15 0,51\n1073,07 -1,56\n", "input.delimiter"),
    "all text": (b"a,b\nx,y\nz,w\n", "no column of numbers"),
    "endless line": (b"1" * (40 << 20), "line of more than"),
    "too wide": (b"1.5," * 100_001 + b"2\n", "the limit is 100,000"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_broken_files_get_one_line(read, case):
    content, expected = BROKEN[case]
    with pytest.raises(DataError, match=expected) as caught:
        read(content)
    assert "table.csv" in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.zip", "t.parquet", "t.xlsx", "t.npy", "t.jsonl"])
def test_damaged_files_of_other_formats(read, name):
    for content in (b"", gzip.compress(CLEAN.encode() * 50)[:-12]):
        with pytest.raises(DataError, match=name):
            read(content, name)


def test_a_file_that_expands_too_far_is_refused(read, monkeypatch):
    monkeypatch.setattr("rankfold.tables.limits.EXPANSION_FLOOR", 2**20)
    with pytest.raises(DataError, match="expands"):
        read(gzip.compress(b"x,y\n" + b"1,1\n" * 2**20), "t.csv.gz")


@pytest.mark.slow
@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 2**32),
    shape=st.tuples(st.integers(3, 20), st.integers(2, 8)),
    delimiter=st.sampled_from(",;\t| "),
    comma=st.booleans(),
    grouped=st.booleans(),
    header=st.booleans(),
    labels=st.booleans(),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    chunk_mb=st.sampled_from([3e-4, 32]),
)
def test_random_tables_in_random_dialects(
    tmp_path_factory, seed, shape, delimiter, comma, grouped, header, labels, quoting, newline,
    encoding, chunk_mb,
):  # fmt: skip
    random = np.random.default_rng(seed)
    values = (random.normal(size=shape) * 10.0 ** random.integers(0, 6, shape[1])).round(2)
    values[2:, 1:][random.random((shape[0] - 2, shape[1] - 1)) < 0.1] = np.nan
    marks = str.maketrans(",.", ".,") if comma else {}
    rows = [
        [
            "NA" if np.isnan(x) else format(x, ",.2f" if grouped else ".2f").translate(marks)
            for x in row
        ]
        for row in values
    ]
    names = [f"Größe {column}" for column in range(shape[1])]
    if labels:
        words = random.choice(["Köln", "a, b", 'say "x"', "two\nlines", "O'Neil; jr"], shape[0])
        rows, names = (
            [[word, *row] for word, row in zip(words, rows, strict=True)],
            ["site", *names],
        )
    path = tmp_path_factory.mktemp("dialect") / "table.csv"
    with path.open("w", encoding=encoding, newline="") as stream:
        writer = csv.writer(stream, delimiter=delimiter, quoting=quoting, lineterminator=newline)
        writer.writerows([names] * header + rows)

    # Blanks between numbers that hold commas can be split either way, so that is refused.
    stated = " " if delimiter == " " and (comma or grouped) else None
    table = open_table(str(path), InputSettings(chunk_mb=chunk_mb, delimiter=stated))

    np.testing.assert_array_equal(table.numbers.resident, values)
    if header:
        assert table.columns == tuple(names)
    if labels:
        assert table.column(table.carried[0]).to_pylist() == list(words)
