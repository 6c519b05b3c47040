"""The table is found among whatever surrounds it, and no row of data is lost on the way."""

import random
import re

import numpy as np
import pytest
import xlsxwriter

from rankfold.config.input import InputSettings
from rankfold.errors import DataError
from rankfold.tables import open_table

VALUES = np.random.default_rng(1).normal(20, 3, (12, 3)).round(2)
NAMES = ("temp", "flow", "load")


def body(label="2024-01-{:02},", delimiter=",", end="", values=VALUES):
    return "".join(
        label.format(number) + delimiter.join(map(str, row)) + f"{end}\n"
        for number, row in enumerate(values, 1)
    )


HEADER = "day,temp,flow,load\n"
DATED = HEADER + body()
SITES = "site,temp,flow,load\n" + body("Mill north,")


@pytest.fixture
def read(tmp_path):
    def opened(content, layout=None, keep_ragged=False, **options):
        (path := tmp_path / "t.csv").write_bytes(content.encode())
        return open_table(str(path), InputSettings(**options), None, layout, keep_ragged)

    return opened


def assert_whole(table, values=VALUES):
    assert table.features == NAMES
    np.testing.assert_array_equal(table.numbers.resident, values)


WRAPPED = {
    "row of codes": HEADER + "Transform:,5,2,1\n" + body(),
    "two rows of codes": HEADER + "factors,1,0,1\ntransform,5,5,2\n" + body(),
    "dashes for units": HEADER + ",-,-,-\n" + body(),
    "logger": "TOA5,hut,CR6,71,os,run,9,Hourly\nTIMESTAMP,temp,flow,load\nTS,,,\n,Avg,Avg,Smp\n"
    + body(),
    "comment as header": "# temp = mean (in 0.1 degrees), see the notes\n" * 60
    + f"# {HEADER}#\n"
    + body(),
    "station table above": "Source,Lat,Lon,Height\nmodel,41.5,-90.2,210\n" + DATED,
    "stack of details": "place,Bern,Bern,Bern\nlat,46.9,46.9,46.9\nvariable,T,Q,L\nunit,K,m3,kW\n"
    "level,sfc,sfc,sfc\nsummary,none,sum,sum\n" + DATED,
    "marked details": '!Sample_id\t"A"\t"B"\t"C"\n!Sample_taxid\t"96"\t"96"\t"96"\n!begin\n'
    + "ID_REF\ttemp\tflow\tload\n"
    + body("p{}_at\t", "\t")
    + "!end\n",
    "comment named, never filled": "Unit\tK\tm3\tkW\nSamples\t12\t12\t12\n**End**\t\t\t\n"
    + "X\ttemp\tflow\tload\tComment\n"
    + body("\t", "\t").replace("\n", "\tpump off\n", 1),
    "station's values above": "Source,Lat,Lon,Height,Zone\nmodel,41.5,-90.2,210,west\n".replace(
        "\n", ",K,kW,%,mm\n"
    )
    + DATED.replace("\n", ",,,,,\n"),
    "network log": "#path\tconn\n#fields\tts\ttemp\tflow\tload\n#types\ttime\treal\treal\treal\n"
    + body("17000000{:02}.25\t", "\t")
    + "#close\t2024-01-12\n",
    "remark above the units": "site,temp,flow,load\nFirst draft,,,\n,K,K,kW\n"
    + body("Mill north,"),
    "header again at the foot": ("year,temp,flow,load\n" + body("19{:02},"))
    + "year,temp,flow,load\n\nDivide by 100\n",
    "twins, signed": f"Gross\n{DATED}\nNet\n{HEADER}{body(values=VALUES + 1)}\nCopyright\n",
    "summaries": DATED + "Average,20.1,19.9,20.4\nStd dev,3.1,2.9,3.0\n",
    "summaries among names": SITES + "Min,15.1,14.9,13.4\nMax,25.1,24.9,23.4\n",
    "total first": "site,temp,flow,load\nTotal,241.5,238.2,244.9\n" + SITES.partition("\n")[2],
    "footnotes": SITES + ",,,\n* Provisional,,,\nPrepared by the office in 2024,,,\n",
    "legend": DATED + '\ntemp: air, in the shade\n"flow: litres"\nRows,12\n',
    "legend as a table": SITES + "\ncode,meaning,from,by\nA,estimated,May,lab\n",
    "further section": "Monthly\n\n" + DATED + "\nYearly\n" + HEADER + body(values=VALUES[:3] + 1),
    "sections of one length": "Gross\n"
    + DATED
    + "\nNet\n"
    + HEADER
    + body(values=VALUES + 1)
    + "\n\n",
    "prose as wide as the table": "Made on site, by hand, in May, with care\n\n,temp,flow,load\n"
    + body(),
    "narrower section": DATED + "\nyear,rain\n2023,812.5\n2024,790.1\n",
    "smaller section first": "Targets\nday,a,b,c\n"
    + body(values=VALUES[:2] + 1)
    + "\nLog\n"
    + DATED,
    "joined exports": "Page 1\n"
    + HEADER
    + body(values=VALUES[:5])
    + "\nPage 2\n"
    + HEADER
    + body(values=VALUES[5:]),
    "comment among the rows": DATED.replace("2024-01-07", "# pump changed\n2024-01-07"),
    "double spacing": (HEADER + ",K,m3,kW\n" + body()).replace("\n", "\r\r\n"),
}


@pytest.mark.parametrize("case", WRAPPED)
def test_what_surrounds_the_table_is_passed_over_and_named(read, case):
    table = read(WRAPPED[case])
    assert_whole(table)
    assert sum(note.startswith("Passed over") for note in table.notes) == 1
    batch = read(WRAPPED[case], table.layout, chunk_mb=3e-4)
    assert_whole(batch)
    assert batch.notes == table.notes


def test_a_last_row_whose_only_number_is_in_a_rare_column(read):
    assert read("temp,flow,load,lab\n" + body("", end=",") + ",,,7.5\n").rows == 13


def test_the_note_gives_the_lines(read):
    (note,) = read(WRAPPED["further section"]).notes
    assert "line 1 ('Monthly'), lines 17-21 ('Yearly'), where another section follows" in note


@pytest.mark.parametrize(
    "row",
    [
        "Max,1.5,2.5,3.5",
        "Max,,,",
        "Mill south,ND,ND,ND",
        "Total cholesterol,1.5,2.5,3.5",
        "St. Anne's (old),,,3.5",
        "Mill south,,,",
        "Mill south,NA,NA,NA",
        "Mill south,Bad,Bad,Bad",
        "#7,1.5,2.5,3.5",
        "Total,1.5,2.5,3.5\nTotal,2.5,1.5,0.5",
    ],
)
def test_odd_rows_of_data_stay_at_either_end(read, row):
    rows = SITES.replace("Mill north", "Ann", 3).partition("\n")[2]
    extra = row.count("\n") + 1
    assert read(f"site,temp,flow,load\n{rows}{row}\n").rows == 12 + extra
    assert read(f"site,temp,flow,load\n{row}\n{rows}").rows == 12 + extra


@pytest.mark.slow
def test_the_end_of_a_streamed_file(read):
    values = np.tile(VALUES, (250, 1))
    long = HEADER + body("2024-01-01 00:00:{:04},", values=values)
    for ending in ("Average,20.1,19.9,20.4\n\nEnd of report\n", "\nYearly\n" + DATED):
        table = read(long + ending, memory_mb=0, chunk_mb=0.02)
        assert (table.rows, table.numbers.resident) == (3000, None)
        assert re.search("lines 3,00[23]-3,0", *table.notes)


@pytest.mark.slow
def test_a_larger_table_far_down_is_refused_and_either_can_be_chosen(read):
    first, second = np.tile(VALUES, (100, 1)), np.tile(VALUES + 1, (300, 1))
    label = "2024-01-01 00:00:{:04},"
    content = f"{HEADER}{body(label, values=first)}\nRaw\n{HEADER}{body(label, values=second)}"
    with pytest.raises(DataError, match=r"line 1,203.*input\.last_line.*input\.first_line"):
        read(content)
    assert_whole(read(content, last_line=1201), first)
    assert_whole(read(content, first_line=1205), second)


def test_the_first_and_last_line_overrule_every_guess(read):
    content = WRAPPED["row of codes"] + "Average,20.1,19.9,20.4\nEnd\n"
    assert read(content, first_line=2, last_line=15).rows == 14
    assert_whole(read(content, first_line=5, last_line=9, chunk_mb=1e-4), VALUES[2:7])


def test_a_title_in_the_place_of_the_header_names_its_setting(read):
    content = "Readings of the first of May\n" + body("", " ")
    with pytest.raises(DataError, match=r"input\.skip_rows"):
        read(content)
    assert read(content, skip_rows=1).rows == 12


def test_a_station_line_above_rows_without_a_header(read):
    table = read("Hut\n41.5 90.2 210 m rev 2\n" + body("", " ", values=np.tile(VALUES, 3)))
    np.testing.assert_array_equal(table.numbers.resident, np.tile(VALUES, 3))


def test_years_as_names_over_sparse_rows(read):
    years = ",".join(f'"{year}"' for year in range(2015, 2021))
    rows = body('"Far Land","L{}",,,,', end=",")
    table = read(f'"Source","Bank",\n\n"Name","Code",{years},\n"Atoll","A0",,,,,,,\n{rows}')
    assert (table.features, table.rows) == (("2018", "2019", "2020"), 13)


def test_two_levels_of_names_and_the_name_of_the_index(read):
    table = read(",north,north,south\n,low,high,low\nSite,,,\n" + SITES.partition("\n")[2])
    assert (table.columns, table.rows) == (("Site", "north low", "north high", "south low"), 12)


def test_marked_details_around_a_transposed_table(read):
    table = read(WRAPPED["marked details"], transpose=True)
    np.testing.assert_array_equal(table.numbers.resident, VALUES.T)


def test_merged_cells_hold_for_all_that_they_cover(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B2:E2", "Plant report")
        sheet.merge_range("B3:B4", "Line")
        sheet.merge_range("C3:D3", "Temp")
        sheet.merge_range("E3:E4", "Setpoint")
        sheet.write_row("C4", ["in", "out"])
        for row, values in enumerate(VALUES[:6, :2], 4):
            sheet.write_row(row, 2, values)
        for cells, value in {"B5:B7": "A", "B8:B10": "B", "E5:E8": 7.5, "E9:E10": 9.5}.items():
            sheet.merge_range(cells, value)
        sheet.write_row("B11", ["Average", 20.1, 19.5, 8.2])
        sheet.merge_range("B12:E12", "Checked by the lab.")
    table = open_table(str(path))
    assert table.features == ("in", "out", "Setpoint")
    assert table.numbers.resident[:, 2].tolist() == [7.5] * 4 + [9.5] * 2
    assert table.column("Line").to_pylist() == [*"AAABBB"]
    assert "lines 2-3 ('Plant report'), lines 11-12" in table.notes[0]
    assert open_table(str(path), InputSettings(first_line=6, last_line=11)).rows == 6


ABOVE = [
    "Plant report", "Exported 2024-03-01 12:00", "Rows|40", "Station|Bern|46.95", "", "# a remark",
    "Operator|Ann", "Made by LogWare 3.1, all rights reserved", "-----", "Interval|10|min",
]  # fmt: skip
UNITS = ["kg/h", "°C", "m3", "-", "%", "bar", "1", ""]
BELOW = [
    "", "End of report", "* provisional", "Source: the lab", "Rows|12", "temp: in the shade",
    "Printed on 3 March 2024", "=====", "# checked", "SUMMARY",
]  # fmt: skip


def wrapped_at_random(seed):
    """The text, the numbers in it, and its names."""
    rng = random.Random(seed)
    shape = rng.randint(6, 30), rng.randint(3, 7)
    values = np.random.default_rng(seed).normal(50, 20, shape).round(2)
    label = rng.choice([[], ["2024-02-{:02}"], ["S{}"], ["Mill north"]])
    names = tuple(f"probe {letter}" for letter in "abcdefg"[: shape[1]])
    width, delimiter, padded = len(label) + shape[1], rng.choice(",;\t"), rng.random() < 0.4

    def remarks(choices):
        lines = [each.replace(",", "|" if delimiter == "," else ",") for each in choices]
        for line in rng.sample(lines, rng.randint(0, 4)):
            if line == "SUMMARY":
                yield ["Mean", *map(str, values.mean(axis=0).round(2))][: width if label else 2]
            else:
                yield line.split("|") + [""] * (width - line.count("|") - 1) * padded

    rows = [*remarks(ABOVE), ["key"] * len(label) + [*names]]
    if rng.random() < 0.5:
        rows += [[""] * len(label) + ["kg/h", *rng.choices(UNITS, k=shape[1] - 1)]]
    rows += [[*(x.format(n) for x in label), *map(str, row)] for n, row in enumerate(values, 1)]
    rows += remarks(BELOW)
    return "".join(delimiter.join(row) + "\n" for row in rows), values, names


@pytest.mark.slow
def test_a_table_in_random_wrappings_gives_its_numbers_or_a_refusal_with_the_line(read):
    refused = 0
    for seed in range(40):
        content, values, names = wrapped_at_random(seed)
        try:
            table = read(content, chunk_mb=[24, 4e-4][seed % 2])
        except DataError as error:
            assert re.search(r"Line \d+ .*input\.", str(error)), content
            refused += 1
        else:
            assert table.features == names, content
            np.testing.assert_array_equal(table.numbers.resident, values, content)
    assert refused <= 2


@pytest.mark.parametrize(
    "preamble",
    [
        "# Use with care\n# Gaps are marked so\n#\n# mean of\n# day\n",
        "PLACE Bern\nREMARKS none at all today\nPERIODS one\nHOLIDAYS no\n",
    ],
)
def test_prose_is_no_header(read, preamble):
    values = np.hstack([VALUES, VALUES + 1, VALUES[:, :1] + 2])
    values = values[:, :4] if preamble.startswith("#") else values
    table = read(preamble + body("", " ", values=values))
    assert table.features[:2] == ("column_1", "column_2")
    np.testing.assert_array_equal(table.numbers.resident, values)


def test_names_are_joined_across_an_empty_row(read):
    table = read("day,temp,temp,load\n,,,\n,,spare,\n" + body())
    assert table.features[:2] == ("temp", "temp spare")


def test_south_dakota_is_no_standard_deviation(read):
    assert read("state,temp,flow,load\n" + body("ND,") + "SD,21.5,19.2,20.4\n").rows == 13


def test_gaps_and_flags_as_statistical_offices_write_them(read):
    table = read(DATED + "2024-01-13,***,..,: c\n2024-01-14,8.5 p,7 bd,: \n")
    expected = [[np.nan] * 3, [8.5, 7, np.nan]]
    np.testing.assert_array_equal(table.numbers.resident[-2:], expected)
