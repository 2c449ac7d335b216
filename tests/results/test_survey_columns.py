"""Scales and their order, from the file to the figures of a run that was saved and reopened."""

import pandas as pd
import pyreadstat
import pytest

import toolkit
from tests.results.conftest import answered, reviews, truthful

LABELS = {1: "Awful", 2: "Meh", 3: "Decent", 4: "Superb", 9: "Don't know"}
IN_ORDER = list(LABELS.values())
RATING_OF = {"good": 4, "mixed": 3, "bad": 1}


@pytest.fixture
def survey():
    table = reviews()
    table["rating"] = table["truth"].map(RATING_OF)
    table.loc[[0, 1], "rating"] = [9, 2]
    return table.assign(person=1)


def reopened(table):
    return toolkit.open_run(answered(table, truthful, passthrough=["rating"]).run_id)


def spss_file(survey, folder):
    labels = {"rating": LABELS, "person": {1: "A name that is not kept"}}
    pyreadstat.write_sav(survey, path := folder / "a.sav", variable_value_labels=labels)
    return path


def categorical(survey, _):
    return survey.assign(rating=pd.Categorical(survey["rating"].map(LABELS), IN_ORDER, True))


def given_order(survey, folder):
    survey.assign(rating=survey["rating"].map(LABELS)).to_csv(path := folder / "a.csv", index=False)
    return toolkit.read_table(path, order={"rating": IN_ORDER})


@pytest.mark.parametrize("made", [spss_file, categorical, given_order])
def test_a_reopened_run_keeps_the_order_of_its_segments(survey, tmp_path, made):
    result = reopened(made(survey, tmp_path))
    for table in (result.shares("mood", by="rating"), result.crosstab("mood", "rating")):
        assert table.index.get_level_values(0).unique().tolist() == IN_ORDER
    assert list(result.about.source["value_labels"]) == ["rating"]


def driver_of_bad(found):
    drivers = found.frame[found.frame["kind"] == "driver"].set_index("value")
    return tuple(round(drivers.loc["bad", side], 3) for side in ("figure", "against"))


AGAINST_BAD = round((98 * 4 + 2 + 40 * 3) / 139, 3)


@pytest.mark.parametrize("made", [spss_file, categorical, given_order, lambda survey, _: survey])
def test_a_reopened_run_scores_its_scale_without_dont_know(survey, tmp_path, made):
    found = reopened(made(survey, tmp_path)).findings(score="rating")
    assert driver_of_bad(found) == (1, AGAINST_BAD)
    assert "leave out 1 row" in found.to_html(tmp_path / "brief.html").read_text(encoding="utf-8")


def test_unknown_words_need_a_scale(survey):
    result = reopened(survey.assign(rating=survey["rating"].map(LABELS)))
    with pytest.raises(toolkit.ToolkitError, match="scale="):
        result.findings(score="rating")
    assert driver_of_bad(result.findings(score="rating", scale=IN_ORDER[:4])) == (1, AGAINST_BAD)
