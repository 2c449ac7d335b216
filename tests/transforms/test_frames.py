from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from toolkit import ToolkitError, ToolkitWarning
from toolkit.transforms import apply

pytestmark = pytest.mark.filterwarnings("error")


def every_dtype():
    columns = {
        "text": ["a", None, "c"],
        "small": np.array([1, 2, 3], dtype="int8"),
        "large": pd.array([2**53 + 1, None, 3], dtype="Int64"),
        "single": np.array([0.1, np.nan, 2], dtype="float32"),
        "flag": [True, False, True],
        "grade": pd.Categorical([1, None, 2], categories=[2, 1, 0], ordered=True),
        "when": pd.to_datetime(["2024-01-02", None, "2024-07-02"]).tz_localize("Europe/Paris"),
        "took": pd.to_timedelta([1, 2, None], unit="s"),
        "month": pd.period_range("2024-01", periods=3, freq="M"),
        "mixed": pd.Series([np.float64(1), "1", Decimal("1.10")], dtype=object),
        "nested": [{"a": [1]}, [2], (3,)],
        "arrow": pd.array([[1], None, [2, 3]], dtype=pd.ArrowDtype(pa.list_(pa.int64()))),
        "empty": np.nan,
        2024: [1.0, 2.0, 3.0],
    }
    frame = pd.DataFrame(columns).set_axis(pd.Index([7, 7, 2], name="row_number"))
    frame.attrs["source"] = {"sheet": "reviews"}
    return frame.rename_axis(columns="field")


def test_untouched_columns_keep_their_values_dtypes_and_index():
    frame = every_dtype()
    result = apply(frame, [{"type": "label", "key": "new", "value": "x"}]).frame
    assert_frame_equal(result, every_dtype().assign(new="x"))
    assert result.attrs == frame.attrs
    result.iloc[0, 1] = 99
    assert_frame_equal(frame, every_dtype())


@pytest.mark.parametrize("name", ["small", "grade", "when", "arrow", 2024])
def test_a_renamed_column_keeps_its_place_and_dtype(name):
    result = apply(every_dtype(), [{"type": "rename", "key": str(name), "new": "new"}]).frame
    assert_frame_equal(result, every_dtype().rename(columns={name: "new"}), check_column_type=False)


def test_records_hold_plain_values_and_none_for_blanks():
    first, second, _ = apply(every_dtype(), []).records
    assert [type(first[name]) for name in ("small", "flag", "grade")] == [int, bool, int]
    assert (first["large"], first["arrow"]) == (2**53 + 1, [1])
    assert [second[name] for name in ("text", "large", "single", "when")] == [None] * 4


def test_names_with_spaces_or_dots_are_read_and_written():
    frame = pd.DataFrame({"Order": [1], "Order date": ["02.01.2024"], "No. sold": ["3"]})
    layouts = {"time_layout_before": "02.01.2006", "time_layout_after": "2006-01"}
    chain = [
        {"type": "date", "key": "Order date", **layouts},
        {"type": "convert", "dsl": '"No. sold" long'},
        {"type": "rename", "key": "Order date", "new": "Order month"},
        {"type": "pick", "key": "No. sold, Order month"},
    ]
    assert apply(frame, chain).frame.to_dict("list") == {
        "No. sold": [3],
        "Order month": ["2024-01"],
    }


def test_objects_in_cells_are_edited_on_a_copy():
    frame = pd.DataFrame({"who": [{"age": "4"}]})
    out = apply(frame, [{"type": "convert", "dsl": "who.age long"}])
    assert (out.frame["who"][0], frame["who"][0]) == ({"age": 4}, {"age": "4"})


def test_new_values_get_a_fitting_dtype_and_lose_no_digit():
    texts = {"a": [str(2**53 + 1), ""], "b": ["1", "1.5"], "c": [str(2**53 + 1), "1.5"]}
    chain = [{"type": "convert", "dsl": "a long"}, *({"type": "json", "key": k} for k in "bc")]
    result = apply(pd.DataFrame(texts), chain).frame
    assert result.dtypes.astype(str).to_dict() == {"a": "Int64", "b": "Float64", "c": "object"}
    assert result["a"][0] == result["c"][0] == 2**53 + 1


def test_dropped_rows_take_their_labels_with_them_and_errors_name_the_label():
    frame = pd.DataFrame({"v": [{"a": "1"}, {}, {"a": "x"}]}, index=[2, 3, 4])
    with pytest.warns(ToolkitWarning, match="row 4: 'x' is not JSON"):
        out = apply(frame, [{"type": "pick", "key": "v.a"}, {"type": "json", "key": "v.a"}])
    assert out.frame["v"].to_dict() == {2: {"a": 1}, 4: {"a": "x"}}


def test_added_rows_are_numbered_afresh():
    frame = pd.DataFrame({"n": np.int8(5), "Records": [[{"a": 1}, {"a": 2}]]}, index=[9])
    result = apply(frame, [{"type": "cloudtrail"}]).frame
    assert result.to_dict() == {"a": {0: 1, 1: 2}, "n": {0: 5, 1: 5}}
    assert result["n"].dtype == "int8"


def test_an_empty_frame_keeps_its_columns():
    frame = every_dtype().iloc[:0]
    assert_frame_equal(apply(frame, [{"type": "json", "key": "text"}]).frame, frame)


def test_columns_of_one_name_are_refused():
    with pytest.raises(ToolkitError, match="Several columns are named '1'"):
        apply(pd.DataFrame({1: [0], "1": [0]}), [])


@pytest.mark.parametrize(("number", "layout"), [(20261101, "20060102"), (1112026, "02012006")])
def test_a_date_that_was_read_as_a_number_is_no_unix_time(number, layout):
    entry = {"type": "date", "key": "d", "time_layout_before": layout}
    out = apply(pd.DataFrame({"d": [number]}), [entry | {"time_layout_after": "2006-01-02"}])
    assert out.records == [{"d": "2026-11-01"}]


def test_a_float32_gains_no_digits():
    frame = pd.DataFrame({"x": np.array([0.1], dtype="float32")})
    assert apply(frame, [{"type": "convert", "dsl": "x string"}]).records == [{"x": "0.1"}]
