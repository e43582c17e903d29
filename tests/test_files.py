"""The readers: a file as people save it gives the values of a clean one, or an error that names the cause."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from contextlib import contextmanager
from datetime import UTC, datetime, time, timedelta

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from jaxtree.files import delimited, source
from jaxtree.files.formats import TableFile
from jaxtree.files.names import find_columns
from jaxtree.files.options import ReadError, ReadOptions
from jaxtree.files.spelling import Holds
from jaxtree.files.table import Reader

CLEAN = "name,price,day,y\nZoë,1234.5,2024-01-15,a\nAnn Lee,,2024-02-03,b\nNA,-3.75,2024-03-21,a\n"
VALUES = {
    "name": ["Zoë", "Ann Lee", "NA"],
    "price": [1234.5, None, -3.75],
    "day": [datetime(2024, 1, 15), datetime(2024, 2, 3), datetime(2024, 3, 21)],
    "y": ["a", "b", "a"],
}


def reader(path, columns=None, holds=None, expected=("y",), **options):
    file = TableFile(str(path), ReadOptions(expected=expected, **options))
    names = list(columns or file.names)
    return Reader(file, dict(zip(names, find_columns(names, file.names), strict=True)), holds or {})


@contextmanager
def refused(pattern):
    """The pattern may go on into the advice on flags, which is never part of the message itself."""
    with pytest.raises(ReadError) as caught:
        yield
    assert re.search(pattern, f"{caught.value} {caught.value.flags}") and " --" not in str(caught.value)


def whole(reader):
    return pa.Table.from_batches(reader.scan(lambda batch: batch), reader.schema)


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return whole(reader(tmp_path / name, **options)).to_pydict()

    return read


@pytest.fixture
def column(read):
    def column(cells, separator="\t", **options):
        return read(f"x{separator}y\n" + "".join(f"{cell}{separator}a\n" for cell in cells), **options)["x"]

    return column


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES_PER_COLUMN", 1)
    monkeypatch.setattr(source, "BATCH_ROWS", 300)


SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("a\n", "a\r\n"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces": CLEAN.replace(",", " , "),
    "spaces around quotes": CLEAN.replace(",a", ', "a" ').replace(",b", ', "b"'),
    "empty lines": CLEAN.replace("b\n", "b\n\n  \n") + "\n\n",
    "title": "Sales, by day\n\n" + CLEAN,
    "padded title": "Sales,,,\n,,,\n" + CLEAN,
    "title that names the target": "Target:,y\n" + CLEAN,
    "title of two lines": '"Sales\n2024"\n\n' + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "capitals": CLEAN.replace("name,price,day,y", "Name,PRICE,Day,Y"),
    "separator after each row": CLEAN.replace("a\n", "a,\n").replace("b\n", "b,\n"),
    "separator after the header": CLEAN.replace("y\n", "y,\n"),
    "decomposed accents": CLEAN.replace("ë", "e\u0308"),
    "no-break space": CLEAN.replace("Ann Lee", "Ann\xa0Lee"),
    **{word: CLEAN.replace(",,", f",{word},") for word in ("?", "NA", "n/a", "NULL", "#DIV/0!", "-")},
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_a_file_as_people_save_it(read, how):
    assert read(SAVED_AS[how], columns=VALUES) == VALUES


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("data.csv", content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.csv.gz", gzip.compress),
        ("a.CSV.BZ2", bz2.compress),
        ("a.csv.xz", lzma.compress),
        ("a.zip", zipped),
        ("a.csv.zst", lambda content: pa.compress(content, "zstd", asbytes=True)),
    ],
)
def test_compressed_files(read, name, pack):
    packed = pack(CLEAN.encode())
    assert read(packed, name) == VALUES
    with refused(name):
        read(packed[:-12], name)


@pytest.mark.parametrize("encoding", ["cp1252", "gb18030", "utf-16"])
def test_other_encodings_need_the_flag(read, encoding):
    assert read(CLEAN.encode(encoding), encoding=encoding) == VALUES
    with refused("--encoding"):
        read(CLEAN.encode(encoding))


def test_a_bad_byte_far_down_names_the_flag(read):
    with refused("--encoding"):
        read(b"x,y\n" + b"1,a\n" * 9000 + b"2,\xe9\n")


def test_a_path_is_never_a_pattern(read):
    read("x,y\n1,a\n", "a1.csv")
    assert read("x,y\n2,b\n", "a[1].csv") == read("x,y\n2,b\n", "*.csv") == {"x": [2], "y": ["b"]}


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "2", "1,000,000"], [1234.5, 2, 1e6]),
        (["1.234,5", "2,5"], [1234.5, 2.5]),
        (["1\u202f234,5", "1'000"], [1234.5, 1000]),
        (["12,34,567", "1.5"], [1234567, 1.5]),
        (["(3.5)", "4-", "\u22122", "+1e3", "inf"], [-3.5, -4, -2, 1000, float("inf")]),
        (["$1,200.50", "-$3", "($4.00)"], [1200.5, -3, -4]),
        (["12 kg", "3.5 kg", "NA"], [12, 3.5, None]),
        (["45%", "7,5 %"], [45, 7.5]),
        (["\uff11\uff12", "3"], [12, 3]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["0.1", "0.30000000000000004"], [0.1, 0.30000000000000004]),
        (["9007199254740993", "NA", "-9007199254740995"], [2**53 + 1, None, -(2**53) - 3]),
        (["TRUE", "false", ""], [True, False, None]),
    ],
)
def test_numbers_and_truth_values(column, cells, values):
    assert column(cells) == values


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "7", "12"],
        ["007", "7", "X1"],
        ["NA", "EU", "None"],
        ["NA", "None", "-"],
        ["99007199254740993000", "99007199254740993001"],
        ["2", "3", "4", "5more"] * 5,
        ["10-19", "20-29", "30-39"],
        ["1.2.3", "1.10.2", "2.0.1"],
        ["May", "June"],
        ["3G", "4G", "5G"],
    ],
)
def test_text_stays_text(column, cells):
    assert column(cells) == cells


@pytest.mark.parametrize(
    "spell",
    ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%m/%d/%y", "%Y年%m月%d日"],
)
def test_dates(column, spell):
    assert column([day.strftime(spell) for day in VALUES["day"]]) == VALUES["day"]


def test_times_of_day_and_zones(column):
    assert column(["1/13/2024 3:04 PM", "1/14/2024"]) == [datetime(2024, 1, 13, 15, 4), datetime(2024, 1, 14)]
    noon = datetime(2024, 1, 1, 12, tzinfo=UTC)
    assert column(["2024-01-01T12:00:00Z", "2024-01-01 14:00+02:00"]) == [noon, noon]
    assert column(["2024-01-01 12:00:00 UTC", "2024-01-01 12:00:00.000 GMT"]) == [noon, noon]
    assert column(["1/1/2024 12:00 PM UTC", "1/1/2024 13:00:00 +01:00"], date_order="mdy") == [noon, noon]
    with refused("row 3"):
        column(["2024-01-01T12:00:00Z", "2024-01-02T12:00:00Z", "2024-01-01T12:00:00"])


def test_day_against_month_is_never_guessed(column):
    cells = ["01/02/2024", "03/04/2024"]
    with refused(r"'x'.*01/02/2024.*--date-order dmy or --date-order mdy"):
        column(cells)
    assert column(cells, date_order="dmy")[0] == datetime(2024, 2, 1)
    assert column(cells, date_order="mdy")[0] == datetime(2024, 1, 2)


@pytest.mark.parametrize("mark", "/.-")
@pytest.mark.parametrize(("order", "day"), [("ymd", (2001, 2, 3)), ("mdy", (2003, 1, 2)), ("dmy", (2003, 2, 1))])
def test_a_stated_order_of_dates_is_followed(column, mark, order, day):
    assert column([mark.join(["01", "02", "03"])], date_order=order) == [datetime(*day)]


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(("n_percentages", "n_shares"), [(2, 1), (6, 4), (2000, 2000)])
def test_a_share_among_percentages_is_never_guessed(column, n_percentages, n_shares):
    with refused(f"numbers in %, but row {n_percentages + 1:,} "):
        column(["45%"] * n_percentages + ["0.3"] * n_shares)
    assert column(["45%", "0", "3%"]) == [45, 0, 3]


def test_decimal_against_thousands_is_never_guessed(column, read):
    for cell in "1.234", "1,234":
        with refused("--decimal"):
            column([cell, "5"], ";")
    assert column(["1.234", "5"], ";", decimal=",") == [1234, 5]
    assert read("x;z;y\n1.234;0,5;a\n")["x"] == [1234]
    assert read("x;z;y\n1.234;0.5;a\n")["x"] == [1.234]
    with refused("--decimal"):
        read('x,z,y\n1.234,"0,5",a\n')


def test_a_stray_word_among_numbers(column):
    cells = ["1.5", "2", "about 3", "4"]
    with refused(r"'x'.*row 3.*'about 3'.*--missing.*--text"):
        column(cells)
    assert column(cells, missing=("about 3",)) == [1.5, 2, None, 4]
    assert column(cells, holds={"x": Holds.TEXT}) == cells
    with refused("unknown"):
        column([*range(20), *["unknown"] * 20])


@pytest.mark.parametrize("cells", [["1.5", "2,5"], ["2024-01-15", "16/01/2024"]])
def test_two_spellings_do_not_make_text(column, cells):
    with refused("'x'"):
        column(cells * 5)


def test_a_number_can_stand_for_no_value(column):
    assert column(["1.5", "-999", "2"], missing=("-999",)) == [1.5, None, 2]
    assert column(["1", "-999", "2"], missing=("-999",)) == [1, None, 2]


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    ("early", "late", "values"),
    [
        ("7", "007", ["7", "007"]),
        ("7", "0,5", [7, 0.5]),
        ("7", "9007199254740993", [7, 2**53 + 1]),
        ("9007199254740993", "0.5", [2.0**53, 0.5]),
        ("", "2.5", [None, 2.5]),
        ("NA", "EU", ["NA", "EU"]),
        ("NA", "2024-01-15", [None, datetime(2024, 1, 15)]),
        ("0.5", " 1,000.5", [0.5, 1000.5]),
        ("01/02/2024", "01/13/2024", [datetime(2024, 1, 2), datetime(2024, 1, 13)]),
        ("01/02/2024", "13/01/2024", [datetime(2024, 2, 1), datetime(2024, 1, 13)]),
        ("1.234", "2,5", [1234, 2.5]),
    ],
)
def test_a_late_cell_decides_for_the_whole_column(column, tmp_path, early, late, values):
    expected = [values[0]] * 2000 + [values[1]]
    assert column([early] * 2000 + [late], ";") == expected
    streamed = reader(tmp_path / "data.csv")
    for _ in range(2):
        batches = list(streamed.batches())
        assert len(batches) > 1 and all(batch.schema == streamed.schema for batch in batches)
        assert pa.Table.from_batches(batches)["x"].to_pylist() == expected


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    ("early", "late", "cause"), [("0.5", "oops", "row 2,001"), ("7", "oops", "row 2,001"), ("7", "1,234", "--decimal")]
)
def test_a_late_mistake_is_found(column, early, late, cause):
    with refused(cause):
        column([early] * 2000 + [late], ";")


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("odd", ['\n  \n1500,"a"\n', '1500,"a\nb"\n', '1500, "a"\n'])
def test_no_row_is_lost_or_repeated_where_the_parsers_change_over(read, odd):
    lines = [odd if row == 1500 else f"{row},a\n" + "\n" * (row % 97 == 0) for row in range(3000)]
    assert read("title\n\nx,y\n" + "".join(lines))["x"] == list(range(3000))


@pytest.mark.parametrize("line", ["1", "1,a,b", "1,a,", '1,"a', '1,"a\n2,b\n3,"c"'])
@pytest.mark.parametrize("before", [3, 2000])
def test_a_broken_line_is_named(read, line, before):
    with refused(f"(?i)line {before + 2:,} "):
        read("x,y\n" + "1,a\n" * before + line + "\n" + "1,a\n" * 5)


def test_a_row_of_missing_values_is_a_row(read):
    assert read("x,y\n1,a\n,\n2,b\n")["x"] == read("y\n1\n\n2\n")["y"] == [1, None, 2]


def test_no_header(read):
    assert read("1,5;a\n2,5;b\n", header=False) == {"column1": [1.5, 2.5], "column2": ["a", "b"]}


def test_names(read):
    assert read("x,X,y\n1,2,a\n", columns=["X"]) == {"X": [2]}
    with pytest.raises(ValueError, match="More than one column is named 'x'"):
        read("x,x,y\n1,2,a\n", columns=["x"])
    with refused("Did you mean 'price'"):
        read(CLEAN, columns=["prize"])


def test_too_many_columns(read, monkeypatch):
    monkeypatch.setattr(source, "MAX_COLUMNS", 3)
    with refused("limit is 3"):
        read(CLEAN)


def test_too_long_a_cell(read):
    with refused(r"data\.csv.*limit"):
        read("x,y\n" + "a" * (delimited.MAX_CELL + 1) + ",a\n")


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("data")
    codes = {"code": ["007", 7, "X1"]}
    for row in [["Sales"], [], [*VALUES, *codes], *zip(*(VALUES | codes).values(), strict=True)]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert whole(reader(tmp_path / "a.xlsx")).to_pydict() == VALUES | {"code": ["007", "7", "X1"]}
    assert reader(tmp_path / "a.xlsx", sheet="Sheet").schema.names == ["Read me first"]
    with refused("'Sheet', 'data'"):
        reader(tmp_path / "a.xlsx", sheet="other")


def test_a_workbooks_true_numbers_keep_their_value_among_decimal_commas(tmp_path):
    book = openpyxl.Workbook()
    for cell in "y", 1.234, 2.345, "2,5":
        book.active.append([cell])
    book.save(tmp_path / "a.xlsx")
    assert whole(reader(tmp_path / "a.xlsx")).to_pydict() == {"y": [1.234, 2.345, 2.5]}


def test_arff(read, tmp_path):
    head = "% note\n@RELATION r\n@attribute 'a b' {是,'x, y',unused}\n@attribute\tn\tinteger\n"
    head += '@attribute d date "yyyy-MM-dd"\n@attribute y string\n@data\n'
    found = read(head + "是,1.5,2024-01-15,007\n'x, y',?,?,NA\n", "a.arff")
    assert found == {"a b": ["是", "x, y"], "n": [1.5, None], "d": [datetime(2024, 1, 15), None], "y": ["007", "NA"]}
    assert whole(reader(tmp_path / "a.arff"))["a b"].chunk(0).dictionary.to_pylist() == ["是", "x, y", "unused"]
    with refused("line 8"):
        read(head + "other,1,?,a\n", "a.arff")


@pytest.mark.parametrize(
    ("pattern", "cell", "value"),
    [
        ("yy/MM/dd", "24/01/15", datetime(2024, 1, 15)),
        ("yyyy-dd-MM", "2024-01-02", datetime(2024, 2, 1)),
        ("ddMMyyyy", "11022024", datetime(2024, 2, 11)),
        ("M/d/yyyy 'at' h:mm a", "1/2/2024 at 3:04 PM", datetime(2024, 1, 2, 15, 4)),
        ("yyyy-MM-dd'T'HH:mm:ssZ", "2024-01-02T03:00:00+0100", datetime(2024, 1, 2, 2, tzinfo=UTC)),
        ("HH:mm", "09:30", timedelta(hours=9.5)),
    ],
)
def test_an_arff_date_follows_its_declared_pattern(read, pattern, cell, value):
    text = f'@relation r\n@attribute d date "{pattern}"\n@attribute y real\n@data\n"{cell}",1\n?,2\n'
    assert read(text, "a.arff")["d"] == [value, None]


def test_parquet_keeps_its_types(tmp_path):
    parquet.write_table(pa.table({"x": [b"1", b" 2"], "t": [time(1), None], "y": [1, 2]}), tmp_path / "a[1].parquet")
    found = whole(reader(tmp_path / "a[1].parquet")).to_pydict()
    assert found == {"x": ["1", " 2"], "t": [time(1), None], "y": [1, 2]}
    found = whole(reader(tmp_path / "a[1].parquet", holds={"x": Holds.NUMBER, "y": Holds.TEXT})).to_pydict()
    assert (found["x"], found["y"]) == ([1, 2], ["1", "2"])


def test_bytes_that_are_not_text_are_named(tmp_path):
    parquet.write_table(pa.table({"shape": [b"\xff"], "y": [1]}), tmp_path / "a.parquet")
    with refused("--ignore 'shape'"):
        whole(reader(tmp_path / "a.parquet"))


def test_a_folder_is_one_table(tmp_path):
    for name, cells in {"k=a/part-10": [3.5], "k=a/part-2": [1, 2], "k=b/part-0": [None]}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        parquet.write_table(pa.table({"y": cells}), tmp_path / f"{name}.parquet", row_group_size=1)
    (tmp_path / "_SUCCESS").touch()
    assert whole(reader(tmp_path)).to_pydict() == {"y": [1, 2, 3.5, None], "k": ["a", "a", "a", "b"]}
    parquet.write_table(pa.table({"z": [1]}), tmp_path / "k=b/part-1.parquet")
    with refused(r"part-1\.parquet"):
        reader(tmp_path)


def test_no_file_of_a_folder_is_passed_over_in_silence(tmp_path):
    for value, name in enumerate(["a.parquet", "b.parquet.gzip", "c.PARQUET.snappy", "d.pq.gz", "e", "f.bak"]):
        parquet.write_table(pa.table({"y": [value]}), tmp_path / name)
    assert whole(reader(tmp_path)).to_pydict() == {"y": [0, 1, 2, 3, 4]}
    assert "'f.bak'" in TableFile(str(tmp_path), ReadOptions()).source.notes[0]
    assert whole(reader(tmp_path / "b.parquet.gzip")).to_pydict() == {"y": [1]}


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.xlsx", "a.arff", "a.csv.gz"])
def test_an_empty_file_is_named(read, name):
    with refused(name):
        read("", name)


@pytest.mark.parametrize(
    "text",
    [
        "x z y\n1.5 2 a\n3 4 b\n",
        "   x   z  y \r\n 1.5   2  a \r\n\r\n   3   4  b \r\n",
        'x    z\ty\n1.5  2\t"a"\n3    4\t"b"\n',
    ],
)
def test_columns_apart_by_blanks(read, text):
    assert read(text) == {"x": [1.5, 3], "z": [2, 4], "y": ["a", "b"]}
    assert list(read(text.split("\n", 1)[1], header=False).values()) == [[1.5, 3], [2, 4], ["a", "b"]]


def test_spaces_inside_cells_part_no_columns(read):
    assert read("full name\ty\nAnn Lee\ta\nBo Ray\tb\n")["full name"] == ["Ann Lee", "Bo Ray"]
    assert read("Ann Lee\nBo Ray\n", header=False, usual_separator=",") == {"column1": ["Ann Lee", "Bo Ray"]}


@pytest.mark.parametrize(
    "text",
    [
        "61.5,3,1\n2.5,4,0\n",
        "5.1,NA,setosa\n4.9,3,setosa\n",
        "p,x\ne,x\np,b\n",
        "r1,2024-01-15,7\nr2,2024-01-16,8\n",
        "Ann Lee,1\nBo Ray,0\nCy Dow,1\n",
    ],
)
def test_a_row_of_data_is_no_header(read, text):
    with refused("looks like a row of data.*--no-header"):
        read(text, expected=("1",))
    assert len(read(text, header=False)["column1"]) == text.count("\n")
    assert list(read(text, header=True)) == text.split("\n")[0].split(",")


@pytest.mark.parametrize("header", ["0,1,2", "2019,2020,2021", "400.5,410.5,y", "x1,x2,x3"])
def test_names_may_be_numbers(read, header):
    assert list(read(f"{header}\n0,1,2\n1,0,1\n")) == header.split(",")


@pytest.mark.parametrize("first", ["hidden", "describes"])
def test_the_sheet_of_data_is_found(tmp_path, first):
    book = openpyxl.Workbook()
    rows = {"hidden": [["x", "y"], [9, "old"]], "describes": [["x", "a size"], ["y", "the class"]]}
    for row in rows[first]:
        book.active.append(row)
    book.active.sheet_state = "hidden" if first == "hidden" else "visible"
    for name, n_rows in ("train", 1), ("test", 2):
        sheet = book.create_sheet(name)
        for row in [["x", "y"]] + [[1, name]] * n_rows:
            sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert whole(reader(tmp_path / "a.xlsx")).to_pydict() == {"x": [1], "y": ["train"]}


@pytest.mark.parametrize("rows", ["1,'a % b' % it's seen\n2,50%\n", "1\t'a % b'\n2   50%\n", "{0 1}%\n{0\t2, 1 50%}"])
def test_arff_as_weka_allows_it(read, rows):
    head = (
        "@relation r % note\n@attribute x real [0,9] % size\n@attribute 'y date'{'a % b',\t50%}% class\n@data % rows\n"
    )
    assert read(head + rows, "a.arff") == {"x": [1, 2], "y date": ["a % b", "50%"]}


def test_json_lines(read):
    text = '\ufeff{"x": 1, "at": "2024-01-01T12:00:00Z", "y": "007"}\r\n\n{"y": "NA", "x": 2.5}\n'
    values = {"x": [1, 2.5], "at": [datetime(2024, 1, 1, 12, tzinfo=UTC), None], "y": ["007", "NA"]}
    assert list(read(gzip.compress(text.encode()), "a.jsonl.gz").items()) == list(values.items())
    for text in '{"x": NaN}\n{"x": 1.5}', '[{"x": NaN},\n {"x": 1.5}]':
        assert read(text, "a.json") == {"x": [None, 1.5]}
    with refused("a.jsonl.*x"):
        read('{"x": 1}\n{"x": "one"}\n', "a.jsonl")


def test_a_libsvm_file_too_wide_for_memory_is_refused(read, monkeypatch):
    monkeypatch.setattr("jaxtree.runtime.memory.free_memory", lambda: 10**8)
    with pytest.raises(MemoryError, match=r"5,000 rows and 5,000 columns would take 0\.2 GB"):
        read("".join(f"1 {index}:1\n" for index in range(5_000)), "wide.libsvm")


@pytest.mark.parametrize("name", ["a.libsvm", "a9a"])
def test_libsvm(read, name):
    assert read("+1 1:0.5 3:2 \n-1 3:4\n", name) == {"feature1": [0.5, 0], "feature3": [2, 4], "target": [1, -1]}


def test_spark_times_far_from_today(tmp_path):
    ends = {"y": [datetime(9999, 12, 31), datetime(1, 1, 1)]}
    parquet.write_table(pa.table(ends), tmp_path / "a.pq", use_deprecated_int96_timestamps=True, store_schema=False)
    assert whole(reader(tmp_path / "a.pq")).to_pydict() == ends


def test_the_keys_of_a_folder(tmp_path):
    for kept, folder in (1, "kept=1/month=01/town=a%2Fb"), (2, "kept=2/month=12/town=__HIVE_DEFAULT_PARTITION__"):
        (tmp_path / folder).mkdir(parents=True)
        parquet.write_table(pa.table({"kept": [kept]}), tmp_path / folder / "0.parquet")
    assert whole(reader(tmp_path)).to_pydict() == {"kept": [1, 2], "month": [1, 12], "town": ["a/b", None]}
