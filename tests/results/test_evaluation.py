import pandas as pd
import pytest

from tests.provider import error
from tests.results.conftest import MOOD, answered, check, truthful
from toolkit import Preset, ToolkitError, ToolkitWarning


def test_scores_confusion_and_disagreements(result, table):
    scores = result.evaluate("mood", checked=table["truth"][:50])
    assert (scores.checked, scores.accuracy) == (50, 0.8)
    assert (scores.low, scores.high) == pytest.approx((0.668, 0.889), abs=0.001)
    assert scores.by_value.loc["good"].tolist() == pytest.approx([25, 35, 25 / 35, 1, 50 / 60])
    assert scores.by_value["precision"].isna().tolist() == [False, False, True]
    assert scores.confusion.to_numpy().tolist() == [[25, 0, 0], [0, 15, 0], [10, 0, 0]]
    assert scores.disagreements.loc[8].tolist() == [9, "mixed review 8", "good", "mixed"]


def test_checks_may_be_typed_loosely_and_left_blank(analysis_of, table, provider):
    provider.script = lambda request: {"late": True, "stars": 2}
    fields = {"late": {"type": "boolean"}, "stars": {"type": "enum", "values": [1, 2]}}
    result = analysis_of(fields).run(table, limit=7)
    late = pd.Series(["Yes", "TRUE ", 1.0, False, "no", " ", None])
    assert result.evaluate("late", late).accuracy == 3 / 5
    assert result.evaluate("Stars", {0: 2.0, 1: "1", 2: float("nan")}).accuracy == 1 / 2


@pytest.mark.parametrize(
    ("checked", "message"),
    [
        (None, "No answer of mood is checked yet"),
        (["good"], "or a Series"),
        ({3: "goood"}, "at 3: Unknown mood value 'goood'"),
        ({999: "good"}, "the row 999, which result.frame lacks"),
        (pd.Series(["good", "bad"], [1, 1]), "checked holds 1 twice"),
    ],
)
def test_bad_checks_are_explained(analysis_of, table, checked, message):
    with pytest.raises(ToolkitError, match=message):
        analysis_of().run(table, limit=5).evaluate("mood", checked)


def test_checks_need_a_unique_index(analysis_of, table):
    result = analysis_of().run(table[:2].set_axis([7, 7]))
    with pytest.raises(ToolkitError, match=r"result\.frame holds 7 twice"):
        result.shares("mood", checked={7: "good"})


def test_rows_without_an_answer_are_left_out(analysis_of, table, provider):
    provider.script = lambda r: error(400, "No.") if "bad" in r.data["text"] else {"mood": "good"}
    with pytest.warns(ToolkitWarning, match="3 failed"):
        result = analysis_of().run(table, limit=10)
    with pytest.warns(ToolkitWarning, match="3 checked rows have no answer"):
        assert result.evaluate("mood", table["truth"][:10]).accuracy == 5 / 7


def test_what_is_displayed_stays_text(analysis_of, provider):
    provider.script = lambda request: {"<u>": "<b>"}
    analysis = analysis_of({"<u>": {"type": "enum", "values": ["<b>", "<i>"]}})
    result = analysis.run(pd.DataFrame({"text": ["<script>"]}))
    page = result.evaluate("<u>", {0: "<i>"})._repr_html_()
    assert "&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<u>", "<b>", "<i>", "<script>"))


def test_two_results_are_compared_even_on_a_resorted_file(result, analysis_of, table, provider):
    provider.script = lambda request: {"mood": request.data["text"].split()[0]}
    better = analysis_of(model="better").run(table[::-1].reset_index(drop=True))
    both = result.compare(better, "mood", checked=table["truth"][:50])
    assert (both.agreement, len(both.differences)) == (0.8, 40)
    assert both.frame.loc["accuracy"].tolist() == [0.8, 1]
    assert both.frame.loc["cost_usd"].tolist() == [result.usage.cost_usd, better.usage.cost_usd]
    assert "the second is better" in both._repr_html_()
    assert "could be chance" in result.compare(better, "mood", table["truth"][:20]).verdict
    assert "Check some answers" in repr(result.compare(better, "mood"))


def test_only_results_of_the_same_rows_are_compared(result, analysis_of, table, biased):
    wider = analysis_of(columns=["text", "shop"], passthrough=["shop"])
    assert result.compare(wider.run(table), "mood").agreement == 1
    changed = table.assign(text=table["text"].replace("good review 0", "good"))
    for other in (wider.run(changed), answered(changed), analysis_of().run(table, limit=5)):
        with pytest.raises(ToolkitError, match="different rows"):
            result.compare(other, "mood")


def test_several_results_are_scored_on_the_checks_of_any(result, table):
    narrow = answered(
        table, preset=Preset("Good?", {"mood": {"type": "enum", "values": ["good", "bad"]}})
    )
    reworded = answered(table[::-1], truthful, Preset("Judge it well.", MOOD))
    check(reworded.review("mood", size=60))
    for match in (
        narrow.compare(result, reworded, "mood"),
        narrow.compare([result, reworded], field="mood"),
    ):
        assert match.frame.loc["checked"].tolist() == [60] * 3
        first, second, third = match.frame.loc["accuracy"]
        assert first == second < third == 1
        assert "the third is better" in repr(match)
    assert result.final.equals(result.frame)
