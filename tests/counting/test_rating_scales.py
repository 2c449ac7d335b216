import numpy as np
import pandas as pd
import pytest

from toolkit.counting.scores import parse_scale, read_scores
from toolkit.errors import ToolkitError

FIVE = [1, 2, 3, 4, 5] * 20


def read(cells, scale=None, labels=None):
    values, notes = read_scores(pd.Series(cells, name="q"), scale, labels)
    return [None if np.isnan(value) else value for value in values], " ".join(notes)


@pytest.mark.parametrize(
    ("ratings", "codes"),
    [
        (FIVE, [99] * 30),
        (FIVE, [8, 9]),
        (FIVE, [-1, 98, 99]),
        ([*range(11)] * 5, [-9, 88, 999]),
        ([*range(0, 101, 3)], [999, -99]),
        ([1, 2, 5], [99]),
    ],
)
def test_codes_for_no_answer_are_left_out_and_named(ratings, codes):
    values, said = read(ratings + codes)
    assert values == ratings + [None] * len(codes)
    assert f"leave out {len(codes)} row" in said and str(codes[0]) in said


@pytest.mark.parametrize(
    "cells",
    [
        [-2, -1, 0, 1, 2] * 9,
        [-3, -2, -1, 0, 1, 2, 3] * 9,
        [*range(11)] * 5,
        [*FIVE, 7, 8, 9, 10],
        [1, 3, 5, 9],
        [*range(100)],
        [0, 5, 10, 50, 99, 100] * 5,
        [12.5, 99, 340, 999, 1500],
        [True, False],
    ],
)
def test_real_numbers_stay(cells):
    assert read(cells) == (cells, "")


@pytest.mark.parametrize(("top", "odd"), [(7, 9), (5, 55)])
def test_a_doubtful_number_is_kept_and_named_until_a_scale_settles_it(top, odd):
    cells = [*range(1, top + 1)] * 20 + [odd]
    values, said = read(cells)
    assert values == cells and f"use scale=(1, {top})" in said
    assert read(cells, (1, top))[0][-1] is None


def test_a_scale_can_keep_what_looks_like_a_code():
    assert read([*FIVE, 99], (0, 100)) == ([*FIVE, 99], "")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Poor", "good ", "Excellent", "Don't know", None], [1, 3, 4, None, None]),
        (["0 - Not at all", "10 (Likely)", 8, "9,0", "4,5 Sterne"], [0, 10, 8, 9, 4.5]),
        (["4/5", "3.5/5", "n/a"], [4, 3.5, None]),
        (["4 out of 5 stars", "1 star", "★★☆☆☆"], [4, 1, 2]),
        (["10 - Very likely", 7, "Not likely (0)", "6 - Don't know"], [10, 7, 0, None]),
        (["Very dissatisfied", 2, 3, 4, "Very satisfied", 99], [1, 2, 3, 4, 5, None]),
        (["Not at all likely", 1, 9, "Extremely likely"], [0, 1, 9, 10]),
    ],
)
def test_words_become_numbers(cells, expected):
    assert read(cells)[0] == expected


def test_the_numbers_given_to_words_are_stated():
    said = read(["Fair", "Poor", "Good", "Not sure"])[1]
    assert said == (
        "“q” is scored as Poor = 1, Fair = 2, Good = 3. "
        "The averages of “q” leave out 1 row where it is “Not sure”."
    )


def test_each_value_that_is_left_out_is_named_once():
    assert read([1, "n/a", 2, "n/a"])[1].endswith("2 rows where it is “n/a”.")


def test_a_files_labels_overrule_the_words():
    labels = {"Excellent": 1, "Poor": 5, "Don't know": 6, "Other": 99}
    assert read([*labels, 3], labels=labels)[0] == [1, 5, None, None, 3]


@pytest.mark.parametrize("typed", ["Rare, Medium, Well", '{"rare": 1, "Medium": 2, "Well": 3}'])
def test_any_other_scale_can_be_given(typed):
    assert read(["Well", "Rare", "Blue"], parse_scale(typed))[0] == [3, 1, None]


@pytest.mark.parametrize("typed", ["1-5", "1 to 5", "1,5", "(1, 5)", "1 5"])
def test_a_range_can_be_typed(typed):
    assert parse_scale(typed) == (1, 5)


@pytest.mark.parametrize(
    ("cells", "scale", "message"),
    [
        (["Rare", "Medium", "Well"], None, "low to high in scale="),
        (["2 days late", *(f"comment {n}" for n in range(60))], None, "holds no numbers"),
        (["4/5", "4/10"], None, "holds no numbers"),
        (["Good", "Poor", "Superb", "Superb"], None, "holds no numbers"),
        (FIVE, (5, 1), "lowest and then the highest"),
        (FIVE, "1-5", "list the answers"),
        (FIVE, (10, 20), "No value"),
    ],
)
def test_what_cannot_be_scored_is_refused(cells, scale, message):
    with pytest.raises(ToolkitError, match=message):
        read(cells, scale)
