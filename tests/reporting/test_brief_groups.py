"""The briefs of grouped runs, and of runs whose answers have number fields."""

import pytest

import toolkit
from tests.reporting.cafes import answers_of, blocks_of, cafes, section_of
from toolkit.reporting.brief import BarChart, Paragraph, Quotes


@pytest.fixture(scope="module")
def table():
    return cafes(160)[["text", "shop", "rating"]]


def test_each_group_has_its_summary_its_action_and_the_rows_of_its_quotes(table, provider):
    def summarise(request):
        shop = table.set_index("text")["shop"][request.data[0]["text"]]
        return {
            "themes": [f"Queues at {shop}", "Friendly staff"],
            "overall_sentiment": "negative" if shop == "Station" else "mixed",
            "suggested_action": f"Add a till at {shop}.",
            "quotes": [request.data[-1]["text"].split(". ")[-1]],
        }

    provider.script = summarise
    analysis = toolkit.Analysis("group_summary", ["text"], group_by="shop", model=provider.model())
    found = analysis.run(table).findings()
    assert found.overview.subtitle == "4 groups"
    assert list(answers_of(found).values()) == [
        "1 of 4 groups is negative, 3 mixed and 0 positive.",
        "For Station, the model suggests: Add a till at Station.",
        "Overall sentiment is “negative” for Station.",
    ]
    sections = [section for section in found.brief.sections if section.role == "theme"]
    assert [section.title.partition(":")[0] for section in sections][:1] == ["Station"]
    assert len(sections) == 4
    for section in sections:
        shop = section.title.partition(":")[0]
        assert [(each.label, str(each.sentence)) for each in blocks_of(section, Paragraph)] == [
            ("Themes", f"Queues at {shop}; Friendly staff"),
            ("Suggested action", f"Add a till at {shop}."),
        ]
        ((quote,),) = (block.quotes for block in blocks_of(section, Quotes))
        row = table.iloc[quote.row - 1]
        assert (row["shop"], quote.text in row["text"]) == (shop, True)


def test_a_number_field_gets_its_mean_and_its_segments(table, provider):
    negativity = ((5 - table["rating"]) / 4).set_axis(table["text"])

    def judge(request):
        score = negativity[request.data["text"]]
        label = "negative" if score > 0.4 else "positive"
        return {"sentiment_label": label, "negativity_score": score, "summary": "Fine."}

    provider.script = judge
    analysis = toolkit.Analysis("sentiment", ["text"], ["shop"], model=provider.model())
    found = analysis.run(table).findings("shop", title="Mood", labels={"shop": "Branch"})
    assert found.overview.title == "Mood"
    assert answers_of(found)["How are we doing?"] == (
        f"{(negativity > 0.4).mean():.0%} of comments are negative and "
        f"{(negativity < 0.4).mean():.0%} positive. The average negativity score is "
        f"{negativity.mean():.2f}, on a scale from 0 to 1."
    )
    (chart,) = blocks_of(section_of(found, "Average negativity score by branch"), BarChart)
    means = negativity.groupby(table["shop"].to_numpy()).mean()
    assert {bar.label: bar.value for bar in chart.bars} == pytest.approx(means.to_dict())
    with pytest.raises(toolkit.ToolkitError, match="shop"):
        analysis.run(table).findings(labels={"shops": "Branch"})
