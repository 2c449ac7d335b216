from datetime import date

import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toolkit
from tests.results.conftest import answered, reviews
from toolkit.asking import NON_ANSWER, Outcome
from toolkit.errors import ToolkitError, listening
from toolkit.tables import SpssVariable, write_spss
from toolkit.tables.spss_writing import spss_names

BOOK = toolkit.Codebook({"Price": "What it costs.", "Staff & service": "The people."})
ANSWERS = {
    "dear": [("Price", "negative")],
    "dear but kind": [("Price", "negative"), ("Staff & service", "positive")],
    "hm": [],
    "n/a": NON_ANSWER,
    "fails": Outcome(None, error="No valid answer."),
}


def coded(table, **settings):
    def answer(text):
        if isinstance(found := ANSWERS[text], Outcome):
            return found
        return {"mentions": [{"code": code, "tone": tone} for code, tone in found]}

    settings = {"passthrough": []} | settings
    return answered(table, answer, BOOK.preset(several=True, tone=True), **settings)


def cells(column):
    return column.astype(object).where(column.notna(), None).tolist()


def kept(tmp_path, column, **options):
    """A column as it comes back from the SPSS file, and the file's dictionary."""
    table = pd.DataFrame({"text": "dear", "it": column})
    path = coded(table, passthrough=["it"]).to_spss(tmp_path / "out.sav")
    frame, about = pyreadstat.read_sav(path, **options)
    return cells(frame["it"]), about


def test_each_code_complaint_and_praise_is_a_variable_that_is_missing_without_an_answer(tmp_path):
    result = coded(pd.DataFrame({"text": [*ANSWERS, None]}))
    frame, about = pyreadstat.read_sav(result.to_spss(tmp_path / "coded.sav"))
    nothing = [None] * 3
    assert cells(frame["mentions_Price"]) == [1, 1, 0, *nothing]
    assert cells(frame["complaints_Staff_service"]) == [0, 0, 0, *nothing]
    assert cells(frame["praise_Staff_service"]) == [0, 1, 0, *nothing]
    assert about.column_names_to_labels["praise_Staff_service"] == "Praise: Staff & service"
    assert about.variable_value_labels["complaints_Price"] == {0: "No", 1: "Yes"}
    statuses = frame["status"].map(about.variable_value_labels["status"]).tolist()
    assert statuses == [*["Answered"] * 3, "Non-answer", "Failed", "Blank"]
    assert frame["complaints_Price"].mean() == result.shares("complaints")["share"]["Price"]


def test_one_code_is_a_labelled_variable_with_the_corrections(result, tmp_path):
    result.correct("mood", {result.numbered()["row_number"].iloc[0]: "mixed"})
    frame, about = pyreadstat.read_sav(result.to_spss(tmp_path / "coded.zsav"))
    assert about.variable_value_labels["mood"] == {1: "good", 2: "bad", 3: "mixed"}
    assert frame.loc[0, ["mood", "mood_good", "mood_mixed"]].tolist() == [3, 0, 1]
    assert about.variable_value_labels["shop"] == {1: "north", 2: "south"}


def test_a_worded_scale_gets_its_points_and_dont_know_is_missing(tmp_path):
    answers = ["Excellent", "Poor", "Don't know", "Good", None, "good"]
    numbers, about = kept(tmp_path, answers, user_missing=True)
    assert numbers == [4, 1, 99, 3, None, 3]
    assert about.variable_value_labels["it"][99] == "Don't know"
    assert about.variable_measure["it"] == "ordinal"
    assert kept(tmp_path, answers)[0] == [4, 1, None, 3, None, 3]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([1.25, None], [1.25, None]),
        ([True, False], [1, 0]),
        (["007", "008"], ["007", "008"]),
        ([2**60 + 1, 5], [str(2**60 + 1), "5"]),
        (["2026-01-31", None], [date(2026, 1, 31), None]),
        (pd.to_datetime(["2026-01-31 09:30"]), [pd.Timestamp("2026-01-31 09:30")]),
        ([4, "n/a", 5, 1], [4, None, 5, 1]),
        (["60+", "Under 18", "18-59"] * 2, [3, 1, 2] * 2),
        (["a\0b", "é" * 900], ["a\ufffdb", "é" * 900]),
        ([["App", "Phone"], None], ["App; Phone", ""]),
    ],
)
def test_kept_cells_come_back_as_they_were(tmp_path, column, expected):
    assert kept(tmp_path, column)[0] == expected


def test_an_spss_file_keeps_its_numbers_labels_and_questions(tmp_path):
    labels = {"q1": {0: "Not at all", 10: "Certainly"}, "area": {7: "West", 3: "East", 5: "Mid"}}
    survey = pd.DataFrame({"text": "dear", "q1": [0.0, 6, 10], "area": [7.0, 3, 7]})
    asked = {"q1": "Would you recommend us?"}
    pyreadstat.write_sav(
        survey, source := tmp_path / "in.sav", column_labels=asked, variable_value_labels=labels
    )
    result = toolkit.open_run(coded(source, passthrough=["q1", "area"]).run_id)
    frame, about = pyreadstat.read_sav(result.to_spss(tmp_path / "out.sav"))
    assert frame[["q1", "area"]].equals(survey[["q1", "area"]])
    assert {name: about.variable_value_labels[name] for name in labels} == labels
    assert about.column_names_to_labels["q1"] == asked["q1"]
    with pytest.raises(ToolkitError, match="is the input file"):
        result.to_spss(source)


def test_a_group_is_one_case(tmp_path):
    result = answered(reviews(), group_by=["shop"])
    frame, _ = pyreadstat.read_sav(result.to_spss(tmp_path / "groups.sav"))
    assert frame[["shop", "group_size"]].to_numpy().tolist() == [["north", 100], ["south", 100]]


def test_names_keep_their_language_and_valid_ones_do_not_change():
    wanted = ["a b", "a_b", "A_B", "2nd", "with", "цена/качество", "价格", "कीमत", "👍", "Q1.2"]
    valid = [
        "a_b_3",
        "a_b",
        "A_B_2",
        "v_2nd",
        "v_with",
        "цена_качество",
        "价格",
        "कीमत",
        "v",
        "Q1.2",
    ]
    assert spss_names(wanted) == valid


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.text(max_size=6) | st.text("яZ_ .", min_size=60), min_size=1, max_size=6))
def test_any_names_can_be_written_and_read(tmp_path_factory, names):
    variables = [SpssVariable(name, pd.Series([at])) for at, name in enumerate(names * 2)]
    frame, _ = pyreadstat.read_sav(write_spss(tmp_path_factory.mktemp("sav") / "a.sav", variables))
    assert frame.iloc[0].tolist() == list(range(len(variables)))
    assert len({name.casefold() for name in frame}) == len(variables)
    assert max(len(name.encode()) for name in frame) <= 64


def test_a_trial_keeps_the_file_of_a_full_run(table, tmp_path):
    full = answered(table).to_spss(tmp_path / "coded.sav").read_bytes()
    with listening():
        answered(table, rows={"limit": 5}).to_spss(tmp_path / "coded.sav")
    assert (tmp_path / "coded.old-1.sav").read_bytes() == full


def test_a_copy_of_the_input_can_have_a_column_for_each_code(tmp_path):
    pd.DataFrame({"id": range(5), "text": [*ANSWERS]}).to_csv(
        source := tmp_path / "in.csv", index=False
    )
    copy = coded(source).add_to(source, tmp_path / "out.csv", prefix="q1_", indicators=True)
    assert cells(pd.read_csv(copy)["q1_complaints=Price"]) == [1, 1, 0, None, None]
