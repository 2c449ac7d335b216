"""Finding the table, in a workbook and in the same rows saved as CSV."""

import csv
import io

import pytest

from tests.tables.build import content, notes
from toolkit.errors import ToolkitError

HEADER = ["id", "store", "rating", "text"]
BODY = [[1, "North", 5, "Good"], [2, "South", 1, "Bad, slow"], [3, "East", 3, "Fine"]]


@pytest.fixture(params=["workbook", "csv"])
def read(request, read_rows, read_text):
    def as_csv(rows, **options):
        csv.writer(text := io.StringIO()).writerows(rows)
        return read_text(text.getvalue(), **options)

    return read_rows if request.param == "workbook" else as_csv


@pytest.mark.parametrize(
    "above",
    [
        [["Customer reviews"]],
        [["Customer reviews"], ["September, all stores"], []],
        [["Period", "September"], []],
        [["Exported by", "Service desk"], ["Rows", 3], []],
        [[], [None, "Customer reviews"]],
    ],
)
def test_titles_are_left_out_and_reported(read, above):
    frame = read([*above, HEADER, *BODY])
    assert content(frame) == [HEADER, *BODY]
    assert frame.index[0] == len(above) + 2
    assert "Left out above the header" in notes(frame)


@pytest.mark.parametrize(
    "below", [[[], ["Source: the till"]], [["Ratings run from 1 to 5"]], [["Total", None, 9]]]
)
def test_notes_and_totals_are_left_out_whatever_the_header_row(read, below):
    frame = read([HEADER, *BODY, *below])
    assert content(frame) == [HEADER, *BODY]
    assert "all_rows=True" in notes(frame)
    assert len(read([HEADER, *BODY, *below], header_row=1)) == 3
    assert len(read([HEADER, *BODY, *below], all_rows=True)) == 4


@pytest.mark.parametrize(
    "last",
    [
        [None, None, None, "A review with nothing else"],
        [4, None, None, None],
        [None, "West", None, None],
        [4, "Total", 2, "Total waste of money"],
    ],
)
def test_a_sparse_last_row_is_data(read, last):
    assert content(read([HEADER, *BODY, [], last]))[-1] == last


def test_every_row_of_a_single_column_is_kept(read):
    rows = [["text"], ["Good"], ["Note: it leaks"], ["Total"]]
    assert content(read(rows)) == rows


def test_blank_rows_and_columns_are_skipped_and_rows_keep_their_numbers(read):
    rows = [[], [None, *HEADER], [None, *BODY[0]], [], [None, " "], [None, *BODY[1]]]
    frame = read(rows)
    assert content(frame) == [HEADER, *BODY[:2]]
    assert frame.index.tolist() == [3, 6]


def test_blank_and_repeated_headers_get_unique_names(read):
    frame = read([["a", None, " a ", "a_2", 2026], [1, 2, 3, 4, 5]])
    assert list(frame.columns) == ["a", "column_2", "a_3", "a_2", "2026"]
    assert "'column_2', 'a_3'" in notes(frame)


def test_a_table_without_a_header_loses_no_row(read):
    frame = read(BODY)
    assert content(frame)[1:] == BODY
    assert "use header_row=1" in notes(frame)


def test_header_row_overrides(read):
    assert content(read([HEADER, list("abcd"), *BODY], header_row=2)) == [list("abcd"), *BODY]
    assert len(read([HEADER, *BODY], header_row=0)) == 4


@pytest.mark.parametrize(("row", "cause"), [(9, "that row is empty"), (-1, "at least 0")])
def test_a_wrong_header_row_is_refused(read, row, cause):
    with pytest.raises(ToolkitError, match=cause):
        read([HEADER, *BODY], header_row=row)


def test_a_header_alone_is_refused(read):
    with pytest.raises(ToolkitError, match="no data rows"):
        read([HEADER])


@pytest.mark.parametrize(
    "text",
    [
        "brand,stars,text\nShell,5,ok\nTotal,5,\nBP,4,good",
        "product,stars,text\nColgate,5,ok\nColgate Total,5,\nCrest,4,good",
        "brand,stars\nTotal,2\nTotal,3\nTotal,5\nTotal,1\nTotal,1",
        "id,name,text\n1,Anna,ok\n2,Bob,ok\n3,Suma,ok\n4,Jo,ok",
        "id,kind,channel\n1,Response,Response\n2,Question,Mail",
        "age,text\n31,ok\n45,bad\nn/a,\nnot sure,",
    ],
)
def test_rows_that_only_look_like_totals_headers_or_notes_stay(read, text):
    header, *rows = csv.reader(text.splitlines())
    frame = read([header, *([int(c) if c.isdigit() else c or None for c in row] for row in rows)])
    assert (list(frame), len(frame)) == (header, len(rows))


@pytest.mark.parametrize("word", ["Gesamtergebnis", "Total Geral", "Eindtotaal", "総計"])
def test_excels_grand_total_in_other_languages(read, word):
    assert content(read([HEADER, *BODY, [word, None, 9]])) == [HEADER, *BODY]


def test_qualtrics_wording_over_renamed_questions(read):
    rows = [["StartDate", "nps"], ["Start Date", "How likely?"], ["2026-03-04 09:15:00", 9]]
    assert read(rows)["nps"].tolist() == [9]


SHOPS = [["shop", "text"], ["North", "cold soup again today"], ["South", "kind"], ["East", "late"]]
COMMENTS = [row[::-1] for row in SHOPS]


@pytest.mark.parametrize(
    ("table", "last", "rows"),
    [
        (SHOPS, "Report made by X (http://example.org)", 3),
        (SHOPS, "Erstellt mit Umfrage Online am Montag", 3),
        (COMMENTS, "Report made by X (http://example.org)", 3),
        (SHOPS, "North West", 4),
        (COMMENTS, "Made by people who do not care about their customers", 4),
    ],
)
def test_one_cell_after_a_blank_row_is_a_footer_unless_it_fits_its_column(read, table, last, rows):
    assert len(read([*table, [None, None], [last, None]])) == rows


@pytest.mark.parametrize(
    "lines", ["code,definition\nPrice,Cost\nStaff,People", "code\nPrice\nStaff"]
)
def test_a_code_fence_around_a_copied_table_is_no_row(read_text, lines):
    assert read_text(f"```csv\n{lines}\n```\n")["code"].tolist() == ["Price", "Staff"]
