"""Columns by name, their plain values, and their keys for groups."""

import pickle
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from toolkit.errors import ToolkitError
from toolkit.tables import (
    DateError,
    column_of,
    describe_columns,
    find_column,
    plain_values,
    segment,
    segment_codes,
    segment_column,
    to_dates,
)


def test_a_column_is_found_despite_case_and_spaces():
    frame = pd.DataFrame(columns=["Review\xa0Text ", "ОТЗЫВ", 2026, "id", "ID"])
    found = [find_column(frame, name) for name in (" review  text", "отзыв", "2026", "ID")]
    assert found == ["Review\xa0Text ", "ОТЗЫВ", 2026, "ID"]
    with pytest.raises(ToolkitError, match="2 columns match 'Id'"):
        find_column(frame, "Id")
    with pytest.raises(ToolkitError, match="Did you mean 'ОТЗЫВ'"):
        find_column(frame, "отзывы")


def test_describe_columns():
    about = describe_columns(pd.DataFrame({"a": [None, " ", "x", "x"], "b": [5.0, 1, 2, 3]}))
    assert about.to_numpy().tolist() == [["x", 2, 1], ["5", 0, 4]]


@pytest.mark.parametrize(
    ("cells", "dtype", "expected"),
    [
        ([5.0, None, 2.5, np.inf], "float64", [5, None, 2.5, "inf"]),
        ([0.1], "float32", [0.1]),
        ([2**60 + 1, None], "Int64", [2**60 + 1, None]),
        ([2**60 + 1, None], "int64[pyarrow]", [2**60 + 1, None]),
        ([2**60 + 1, None], "category", [2**60 + 1, None]),
        ([True, None], "boolean", [True, None]),
        (["NA", " \t", "", None], "str", ["NA", None, None, None]),
        (["2026-09-01", None], "datetime64[ns]", ["2026-09-01", None]),
        (["2026-09-01 10:00:00.5"], "datetime64[us]", ["2026-09-01T10:00:00.500000"]),
        (["2026-09-01"], "datetime64[us, UTC]", ["2026-09-01T00:00:00+00:00"]),
        ([date(2026, 9, 1), None], "date32[pyarrow]", ["2026-09-01", None]),
        (["90min", None], "timedelta64[s]", ["1:30:00", None]),
        ([Decimal("1.50"), np.int8(3), b"x", pd.NaT], object, [1.5, 3, "x", None]),
        ([{"a": np.array([1.0])}, {"b", "a"}], object, [{"a": [1]}, ["a", "b"]]),
        ([], "datetime64[us]", []),
    ],
)
def test_plain_values(cells, dtype, expected):
    assert repr(plain_values(pd.Series(cells, dtype=dtype))) == repr(expected)


@pytest.mark.parametrize(
    ("cells", "groups"),
    [
        ([7, 7.0, "7", " 7 ", "7.0"], 1),
        (["North", " North\xa0"], 1),
        ([None, "", " ", np.nan], 1),
        (["Jos\xe9", "Jose\u0301"], 1),
        (["a\ud83d", "a\ufffd", "b"], 2),
        ([2**60, str(2**60)], 1),
        ([date(2026, 9, 1), datetime(2026, 9, 1), "2026-09-01"], 1),
        (["007", "7", "3.1", "3.10", "north", "North"], 6),
        ([True, 1, ["a"], ["a"]], 3),
        (["947871269024436488", "947871269024436489"], 2),
    ],
)
def test_keys_that_mean_the_same_are_one_group(cells, groups):
    assert len(set(segment(pd.DataFrame({"key": cells}, dtype=object), "KEY"))) == groups


@pytest.mark.parametrize(
    ("period", "key"),
    [
        ("day", "2027-01-01"),
        ("week", "2026-W53"),
        ("Month", "2027-01"),
        ("quarter", "2027-Q1"),
        ("year", "2027"),
    ],
)
def test_dates_fall_into_buckets(period, key):
    frame = pd.DataFrame({"Date": ["2027-01-01T23:30:00-05:00", None]}, index=[4, 4])
    assert segment(frame, f"date:{period}").tolist() == [key, None]
    assert segment_column(frame, f"date:{period}") == "Date"


def test_a_colon_in_a_name_is_no_period():
    frame = pd.DataFrame({"date": ["2026-09-01"], "date:month": ["own"]})
    assert segment(frame, "date:month").tolist() == ["own"]
    with pytest.raises(ToolkitError, match="Did you mean 'month'"):
        segment(frame, "date:months")


@pytest.mark.parametrize(
    "text",
    [
        *("2026/9/14", "14.09.2026", "9/14/26", "Sep 14th, 2026", "14-Sep-26", "46279", "20260914"),
        *("14 сентября 2026 г.", "14/sept./26", "14. September 2026", "14 de setembro de 2026"),
        *("2026年9月14日", "2026/09/14 +0900", "2026/09/14 12:00:00 AM PST", "14/wrz/26 12:00 AM"),
    ],
)
def test_dates_as_people_type_them(text):
    assert to_dates(pd.Series([text])).tolist() == [datetime(2026, 9, 14)]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/02/2026"], "row 0: '01/02/2026' could be day first or month first"),
        (["13/01/2026", "01/13/2026", "01/02/2026"], "row 2: .* could be"),
        (["2026-09-01", "soon"], "row 1: 'soon' is not a date"),
        (["2026-02-30"], "is not a date"),
        ([460], "is not a date"),
    ],
)
def test_a_date_is_never_guessed(cells, cause):
    with pytest.raises(ToolkitError, match=cause):
        to_dates(pd.Series(cells, name="date"))


@pytest.mark.parametrize(
    ("cells", "dtype", "nullable"),
    [
        ([1, 2], "int64", "Int64"),
        ([2**60 + 1, None], "Int64", "Int64"),
        ([1, 2.5, None], "float64", "Float64"),
        ([True], "bool", "boolean"),
        (["a", None], "str", "str"),
        ([datetime(2026, 9, 1), None], "datetime64[us]", "datetime64[us]"),
        *((cells, "object", "object") for cells in ([2**60 + 1, 0.5], [2**70], [1, True], [None])),
        *((cells, "object", "object") for cells in (["\ud83d"], [[1], [2]], [date(2026, 9, 1)])),
    ],
)
def test_a_column_gets_the_narrowest_dtype_that_changes_no_value(cells, dtype, nullable):
    for column, wanted in ((column_of(cells), dtype), (column_of(cells, nullable=True), nullable)):
        assert str(column.dtype) == wanted
        assert plain_values(column) == plain_values(pd.Series(cells, dtype=object))


@pytest.mark.parametrize("dtype", ["str", object])
def test_dates_of_exports_count_by_their_own_clock(dtype):
    cells = {
        "2021/02/19 12:09:45 AM PST": "2021-02-19 00:09:45",
        "2021/02/28 11:59:45 PM GMT+4": "2021-02-28 23:59:45",
        "2021/02/28 1:05:00 p. m. GMT-3:30": "2021-02-28 13:05:00",
        "21/abr/26 9:41 AM": "2026-04-21 09:41:00",
        "46085.5": "2026-03-04 12:00:00",
    }
    frame = pd.DataFrame({"at": list(cells)}, dtype=dtype)
    assert to_dates(frame["at"]).astype(str).tolist() == list(cells.values())
    assert segment(frame, "at:day").tolist() == [text[:10] for text in cells.values()]


def test_a_month_name_is_read_in_its_columns_language():
    for other, month in (("1 paź 2026", 7), ("1 ožu 2026", 6)):
        assert to_dates(pd.Series(["1 lip 2026", other]))[0].month == month


def test_bad_dates_name_their_rows_and_can_count_as_blank():
    frame = pd.DataFrame({"date": ["2026-09-01", "soon", None, "?"]}, index=[2, 3, 4, 5])
    with pytest.raises(DateError, match=r"row 3: 'soon' \(and 1 more\).*'date:month\?'") as caught:
        segment(frame, "date:month")
    assert (caught.value.column, caught.value.cells) == ("date", {3: "soon", 5: "?"})
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.rows) == (str(caught.value), [3, 5])
    keys = segment(frame, "date:month?")
    assert keys.tolist() == ["2026-09", None, None, None]
    assert segment(keys.to_frame(), "date:month?").tolist() == keys.tolist()
    with pytest.raises(DateError, match="day_first") as caught:
        segment(pd.DataFrame({"date": ["01/02/2026", "soon"]}), "date:month?")
    assert (caught.value.in_doubt, caught.value.rows) == (True, [0])


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (range(18, 80), ["under 30", "30 to 39", "40 to 49", "50 to 69", "70 and over"]),
        (np.arange(1, 21) / 10, ["under 0.5", "0.5 to under 0.9", "0.9 to under 1.2"]),
        ([0] * 900 + list(range(1, 51)), ["under 10", "10 to 19"]),
        (range(11), list(range(11))),
    ],
)
def test_many_numbers_fall_into_bands_on_request(cells, names):
    frame = pd.DataFrame({"n": cells})
    codes, keys = segment_codes(frame, "n", bands=True)
    assert keys[: len(names)] == names
    assert (np.diff(codes) >= 0).all() and set(codes) == set(range(len(keys)))
    assert segment(frame, "n").nunique() == len(set(cells))


def test_bands_hold_their_edges_and_leave_other_answers_alone():
    frame = pd.DataFrame({"age": [*range(18, 80), "refused", None]})
    keys = dict(zip(frame["age"], segment(frame, "age:bands"), strict=True))
    found = [keys[age] for age in (29, 30, 39, "refused", None)]
    assert found == ["under 30", "30 to 39", "30 to 39", "refused", None]


def test_a_date_can_name_a_column():
    frame = pd.DataFrame({pd.Timestamp("2026-09-01"): ["a"]})
    for name in (frame.columns[0], "2026-09-01", "2026-09-01 00:00:00"):
        assert segment(frame, name).tolist() == ["a"]
