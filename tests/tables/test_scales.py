import random

import pandas as pd
import pytest

from toolkit.errors import ToolkitError, listening
from toolkit.tables import holds_dates, in_order, read_table, segment, to_dates
from toolkit.tables.scales import worded_points


@pytest.mark.parametrize(
    "scale",
    [
        "Poor|Fair|Good|Excellent",
        "Poor|Fair|Good|Very good|Excellent",
        "Very poor|Poor|Average|Good|Very good",
        "Very bad|Bad|Good|Very good",
        "Strongly disagree|Disagree|Neither agree nor disagree|Agree|Strongly agree",
        "Strongly disapprove|Somewhat disapprove|Somewhat approve|Strongly approve",
        "Disagree strongly|Disagree|Slightly disagree|Neutral|Slightly agree|Agree|Agree strongly",
        "Very dissatisfied|Dissatisfied|Neutral|Satisfied|Very satisfied",
        "Very difficult|Difficult|Easy|Very easy",
        "Much worse|Somewhat worse|About the same|Somewhat better|Much better",
        "Not at all clean|Not so clean|Somewhat clean|Very clean|Extremely clean",
        "Never|Rarely|Sometimes|Often|Always",
    ],
)
def test_a_worded_scale_counts_from_one(scale):
    labels = scale.split("|")
    assert worded_points(sorted(labels)) == {label: at for at, label in enumerate(labels, 1)}


def test_a_step_that_nobody_chose_keeps_its_number():
    assert worded_points(["Agree", "Strongly agree", "Neutral"])["Strongly agree"] == 5
    assert worded_points(["Fair", "Good", "Excellent"])["Excellent"] == 4


@pytest.mark.parametrize(
    "labels",
    [
        ["Poor", "Fair", "Good", "Excellent", "Don't know"],
        ["18-29", "30-44", "45-60", "> 60"],
        ["Young Adult (<18)", "Adult (18-64)", "Older Adult (65+)", "No Response"],
        ["$0 - $24,999", "$25,000 - $49,999", "$100,000 - $149,999", "$150,000+"],
        ["Under 500", "500 to 999", "1k to 5k", "Over 5k"],
        ["Less than 6 months", "6-11 months", "1-2 years", "More than 2 years"],
        ["Not at all likely", 1, 2, 9, "Extremely likely"],
        ["0 - Not likely", 5, "10 - Very likely"],
        ["2025-12", "2026-01", "2026-02"],
        ["2025-W52", "2026-W01"],
        ["2025-12-30", "2026-01-02"],
        ["A-9", "B-1", "C-5"],
        ["A320-200", "B737-800", "E190-100"],
        ["Fair Oaks", "Good", "North", "Poor", "wave 9", "wave 10", "Unknown"],
    ],
)
def test_segments_sort_as_a_reader_expects(labels):
    assert in_order(random.Random(0).sample(labels, len(labels))) == labels


def test_an_order_is_recorded_and_its_gaps_are_named(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,Steak\n1,Well\n2,rare\n3,Blue\n")
    with listening() as heard:
        source = read_table(path, order={"steak": ["Rare", "Well"]}).attrs["source"]
    assert heard == ["a.csv: order lacks these answers of 'Steak': 'Blue'."]
    assert in_order(["Blue", "Well", "rare"], source["value_labels"]["Steak"])[0] == "rare"
    with pytest.raises(ToolkitError, match="from low to high"):
        read_table(path, order={"steak": "Rare"})


@pytest.mark.parametrize("per_second", [1, 1000, 10**6, 10**9])
@pytest.mark.parametrize("dtype", ["Int64", "float64", "str"])
def test_unix_times_are_dates(per_second, dtype):
    counts = pd.Series([1767225600 * per_second, None, 1770000000 * per_second], dtype="Int64")
    column = counts.astype(dtype) if dtype != "str" else counts.astype("string")
    months = segment(column.to_frame("at"), "at:month")
    assert months.tolist() == ["2026-01", None, "2026-02"]


def test_only_numbers_named_as_times_are_offered_as_dates():
    numbers = pd.Series([1767225600, 1770000000])
    assert holds_dates(numbers.rename("created_at")) and not holds_dates(numbers.rename("id"))


def test_a_date_and_hour_in_ten_digits_is_no_unix_time():
    with pytest.raises(ToolkitError, match="is not a date"):
        to_dates(pd.Series([2026091408, 2026091509]))


@pytest.mark.parametrize("day_first", [None, True])
def test_both_orders_of_day_and_month_are_named_by_row(tmp_path, day_first):
    (path := tmp_path / "a.csv").write_text("id,at\n1,25/01/2026\n2,01/02/2026\n3,01/26/2026\n")
    said = "day first in row 2 ('25/01/2026'), but the month first in row 4 ('01/26/2026')"
    with listening() as heard:
        table = read_table(path, day_first=day_first)
    assert said in heard[0]
    if not day_first:
        with pytest.raises(ToolkitError) as caught:
            segment(table, "at:month")
        assert said in str(caught.value) and caught.value.rows == [3]
