import csv
import gzip
import io
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from derive.errors import InputError
from derive.tables.table import open_table

CLEAN = "x,y\n1,2.5\n2,-3.25\n3,4\n"
COLUMNS = [[1, 2, 3], [2.5, -3.25, 4]]
QUICK = settings(max_examples=60)

SAVED_FORMS = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "blanks and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": 'x,y\n1,"2,5"\n2,"-3,25"\n3,4\n',
    "padded": CLEAN.replace(",", " , "),
    "quoted": '"x","y"\n"1","2.5"\n"2","-3.25"\n"3","4"\n',
    "single-quoted header": CLEAN.replace("x,y", "'x','y'"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the data alone": "x,y\n1,2.5,\n2,-3.25,\n3,4,\n",
    "aligned": "   x      y\n   1   2.50\n   2  -3.25\n   3   4.00\n",
    "aligned names with blanks": "home town   x   y\nNew York    1   2.5\nSan Jose    2   -3.25\nOslo        3   4\n",
    "numpy": "# x y\n1.0e+00 2.5e+00\n2.0e+00 -3.25e+00\n3.0e+00 4.0e+00\n",
    "R": '"x" "y"\n"1" 1 2.5\n"2" 2 -3.25\n"3" 3 4\n',
    "pandas index": ",x,y\n0,1,2.5\n1,2,-3.25\n2,3,4\n",
    "printed frame": "   x     y\n0  1  2.50\n1  2 -3.25\n2  3  4.00\n",
    "markdown": "| x | y |\n|--:|:-:|\n| 1 | 2.5 |\n| 2 | -3.25 |\n| 3 | 4 |\n",
    "fenced": f"```csv\n{CLEAN}```\n",
    "title": f"Results, spring 2024\n\n{CLEAN}",
    "title that names the columns": f"y against x\n{CLEAN}",
    "export details": f"Exported,2024-01-31\nRows,3\n,\n{CLEAN}",
    "comments": "# by Ann, 2024\nx,y\n1,2.5\n# after lunch\n2,-3.25\n3,4\n",
    "many comments": "# a setting\n\n" * 300 + CLEAN,
    "full-width commas": CLEAN.replace(",", "，"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\nx,y\n\n1,2.5\n,\n  \n2,-3.25\n3,4\n,\n,\n",
    "units": CLEAN.replace("y\n", "y\n(s),[m]\n"),
    "totals": "name,x,y\na,1,2.5\nb,2,-3.25\nc,3,4\nTotal,6,3.25\nSource: our own survey\n",
    "totals above many empty rows": "name,x,y\na,1,2.5\nb,2,-3.25\nc,3,4\nTotal,6,3.25\n" + ",,\n" * 9000,
    "a category called average": "grade,x,y\npoor,1,2.5\naverage,2,-3.25\naverage,3,4\n",
    "line break in a cell": 'x,y,note\n1,2.5,"a\n7,7,b"\n2,-3.25,5" nail\n3,4,\n',
    "typographic": "x,y\n１,2.5\n2,−3.25\n+3,4.\n",
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_give_the_clean_result(read_columns, select_columns, form):
    assert read_columns(SAVED_FORMS[form]) == COLUMNS
    assert select_columns(SAVED_FORMS[form]).dropped_row_count == 0


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        *(("身高 体重", encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "gbk")),
        *((names, "gbk") for names in ("时间 温度", "面积 价格", "年龄 收入", "微信 销量", "长 宽", "浓度 吸光度")),
        *((names, "cp1252") for names in ("Größe Gewicht", "durée température", "año tamaño", "Höhe Länge", "µm y")),
        *((names, "utf-8") for names in ("Größe Gewicht", "Δt λ", "θ ω")),
        ("x y", "utf-16-le"),
        ("x y", "utf-16"),
    ],
)
def test_encodings(read_columns, save_file, names, encoding):
    assert read_columns(save_file(CLEAN.replace("x,y", names.replace(" ", ",")), encoding), names) == COLUMNS


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16-le", "utf-16-be"])
def test_encodings_of_a_file_longer_than_its_sample(read_columns, save_file, encoding):
    bom = "\ufeff" if "16" in encoding else ""
    path = save_file(bom + "城市,身高\n" + "".join(f"上海市,{row}\n" for row in range(30_000)), encoding)
    assert read_columns(path, "身高") == [list(range(30_000))]


def test_header_is_normalized(save_file):
    assert open_table(save_file('"body\nmass", cafe\u0301 \n1,2\n')).header == ("body mass", "café")


def test_a_file_without_a_header_keeps_its_first_row(read_columns):
    assert read_columns("1,2.5\n2,-3.25\n3,4\n", "column1 column2") == COLUMNS
    assert read_columns("Oslo,1\nRome,2\n", "column2") == [[1, 2]]


def test_years_are_names_when_the_formula_quotes_them(save_file):
    table = open_table(save_file("country,2019,2020\nPeru,1,2\nChad,3,4\n"), "`2020` ~ `2019`")
    assert table.select(["2019", "2020"]).get_exact_values() == {"2019": [1, 3], "2020": [2, 4]}


def test_rows_that_are_left_out_are_named(select_columns):
    notices = select_columns("name,x,y\n,(s),(m)\na,1,2\nb,2,4\nTotal,3,6\n").notices
    assert [(notice.place, notice.text) for notice in notices] == [("line 2", "(s) (m)"), ("line 5", "Total 3 6")]


def test_an_unnamed_index_is_no_feature(save_file):
    assert open_table(save_file(SAVED_FORMS["pandas index"])).features == ("x", "y")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("x,y\n", "no rows of data"),
        ("x,y\n1,\n2,\n", "column y has no values"),
        ("x,y\n1,\n,2\n", "each of the 2 rows lacks a value"),
        ("x,z\n1,2\n", "there is no column 'y'\nThe columns are: x, z."),
        ("x,y,y\n1,2,3\n", "2 columns are named 'y'"),
        ("x,y\n1,2\n2,3,5\n3,4\n", "line 3: the row has 3 cells"),
        ("x,y\n1,2,5\n2,3,5\n3,4,5\n", "line 2: the row has 3 cells"),
        ("x y z\n1 2 3\n2 4\n3 4 5\n", "line 3: the row has 2 cells"),
        ('x,y\n1,2\n2,"3\n3,4\n', "line 3: a quoted cell does not end"),
        ("x (cm),y (kg)\n1,2\n", "The columns are: x (cm), y (kg)."),
        (gzip.compress(CLEAN.encode(), mtime=0), "the file is compressed"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0", "not a text file"),
    ],
)
def test_invalid_table_raises_input_error(get_error_message, content, message):
    assert message in get_error_message(content)


@pytest.mark.parametrize("row_index", [0, 2])
def test_a_long_cell_in_an_unused_column_is_ignored(read_columns, row_index):
    notes = ["a", "b", "c"]
    notes[row_index] = '"' + "word, " * 200_000 + '"'
    assert read_columns("x,y,note\n1,2.5,{}\n2,-3.25,{}\n3,4,{}\n".format(*notes)) == COLUMNS
    assert csv.field_size_limit() == 131_072


@pytest.mark.parametrize("row", ["# d,9,70", "#d,9,70", "// d,9,70"])
def test_a_commented_row_is_left_out_and_reported(select_columns, row):
    selection = select_columns(f"name,x,y\na,1,2\n{row}\nb,2,5\nc,4,6\n")
    assert (selection.row_count, [notice.place for notice in selection.notices]) == (3, ["line 3"])


def test_cells_that_start_with_a_hash_may_be_data(read_columns):
    assert read_columns("colour,x,y\n#f00,1,2.5\n#0f0,2,-3.25\nblue,3,4\n") == COLUMNS
    assert read_columns("id,x,y\na,1,2.5\n#REF!,2,-3.25\nc,3,4\n") == COLUMNS


@pytest.mark.parametrize(("name", "hints"), [("# of rooms", "y ~ ."), ("#rooms", "y ~ `#rooms`")])
def test_a_name_may_start_with_a_hash(save_file, name, hints):
    assert open_table(save_file(f"{name},y\n1,3\n2,5\n"), hints).header == (name, "y")


def test_the_words_of_a_quoted_name_do_not_choose_the_separator(save_file):
    path = save_file("rank,Mean years of school - 2021,GNI - 2021\n1,13.4,42274\n2,11,300\n")
    assert len(open_table(path, "rank ~ `Mean years of school - 2021`").header) == 3


def test_row_names_are_no_feature(save_file):
    assert open_table(save_file("rownames,x,y\n1,3,7\n2,1,3\n")).features == ("x", "y")


def test_a_huge_file_on_one_line_is_refused(get_error_message):
    assert "a line has more than 100,000 cells" in get_error_message("1," * 10**6)
    assert "a line is longer than 10,000,000 characters" in get_error_message("1," * 10**7)


def test_paths_that_are_no_table(get_error_message, tmp_path):
    assert "no such file" in get_error_message(tmp_path / "absent.csv")
    assert "not a regular file" in get_error_message(tmp_path)


def test_a_small_file_imports_no_heavy_library(save_file):
    script = "import sys; from derive.tables.table import open_table; open_table(sys.argv[1]).select('xy')"
    run = [sys.executable, "-c", f"{script}; print(*sys.modules)", save_file(CLEAN)]
    imported = set(subprocess.run(run, capture_output=True, text=True, check=True).stdout.split())
    assert "numpy" in imported
    assert not imported & {"pyarrow", "pandas", "polars", "python_calamine", "scipy"}


numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**30), 10**30)


@QUICK
@given(
    rows=st.lists(st.tuples(numbers, st.text('ab ,;\t"\n', max_size=6), numbers), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_the_csv_module_writes_is_read_back(read_columns, save_file, rows, separator, quoting, encoding):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, quoting=quoting).writerows([("x", "note", "y"), *rows, (0.5, "", 0.5)])
    assert read_columns(save_file(file.getvalue(), encoding)) == [
        [*(float(row[index]) for row in rows), 0.5] for index in (0, 2)
    ]


@settings(QUICK, max_examples=150)
@given(
    st.binary(max_size=40) | st.lists(st.sampled_from([*'xy12,;\t |"#.-/e\r\n\n', "NA", "x,y\n", "Total"])).map("".join)
)
def test_any_content_gives_numbers_or_a_message(save_file, content):
    with suppress(InputError):
        table = open_table(save_file(content), "y = w*x")
        selection = table.select(table.header)
        assert {len(column) for column in selection.get_exact_values().values()} == {selection.row_count}


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([0, 50000000001, 0, 50000000000, 0.5], [0, 0, 0, 0, 0.5]),
        ([0, 0, 50000000001, 50000000000, 0.5], [0, 0, 50000000001, 50000000000, 0.5]),
        ([*[0] * 8, 0.5], [*[0] * 5, 1.797693134844339e299, 1.797693134862316e299, 0.001953125, 0.5]),
    ],
)
def test_a_row_that_nearly_repeats_another_is_no_total(read_columns, save_file, x, y):
    text = "x,y\n" + "".join(f"{first},{second}\n" for first, second in zip(x, y, strict=True))
    assert read_columns(save_file(text)) == [x, y]
