"""Crosstabs, findings and the brief, as an analyst reaches them."""

import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import openpyxl
import pandas as pd
import pytest

import toolkit
from toolkit import ToolkitError
from toolkit.results import run_of

CODES = ["late", "rude", "price"]
KEPT = ["region", "plan", "date", "rating", "age", "w"]
FIELDS = {"code": {"type": "enum", "values": CODES}}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def reviews(size=600, start=0, codes=CODES):
    """The first code is at 60% in the north and 20% elsewhere, and costs two stars."""
    n = np.arange(start, start + size)
    north, turn = n % 3 == 0, n // 3 % 10
    code = np.where(turn < np.where(north, 6, 2), 0, 1 + turn % 2)
    columns = {
        "text": [f"{codes[c]}: that is what I say, in way {k % 7}" for k, c in enumerate(code)],
        "region": np.array(["north", "south", "west"])[n % 3],
        "plan": np.where(n // 30 % 2, "pro", "free"),
        "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(n // 30 * 4, "D"),
        "rating": 4 + n // 30 % 2 - 2 * (code == 0),
        "age": 18 + n // 30 * 3 + n % 2,
        "w": np.where(code == 0, 2.0, 1.0),
    }
    return pd.DataFrame(columns)


@pytest.fixture
def run(analysis_of, provider, tmp_path):
    """Runs a table from a file. The model gives the code with which a text begins."""
    provider.script = lambda request: {"code": request.data["text"].partition(":")[0]}

    def make(table=None, kept=KEPT, fields=FIELDS, sample=None, **settings):
        (reviews() if table is None else table).to_csv(tmp_path / "reviews.csv", index=False)
        analysis = analysis_of(fields, passthrough=kept, **settings)
        how = {"sample": sample} if sample else {}
        return analysis.run(toolkit.read_table(tmp_path / "reviews.csv"), **how)

    return make


def brief_of(found, tmp_path):
    return Page(found.to_html(tmp_path / "brief.html").read_text(encoding="utf-8"))


def told(found, kind):
    return found.frame[found.frame["kind"] == kind]


def test_a_crosstab_is_a_frame_that_shows_as_a_wide_table(run, tmp_path):
    table = run().crosstab("code", "region")
    assert list(table) == ["share", "low", "high", "count", "base", "rest", "q", "mark"]
    cell = table.loc[("north", "late")]
    assert cell[["count", "base", "mark"]].tolist() == [120, 200, "higher"]
    assert cell[["share", "rest"]].tolist() == pytest.approx([0.6, 0.2])
    shown = " ".join(Page(table._repr_html_()).text.split())
    assert re.search("north ?south ?west Base ?600 200 ?200 ?200 late ?33% ▲ 60%", shown)
    sheet = openpyxl.load_workbook(table.to_excel(tmp_path / "table.xlsx")).active
    header, late = [*sheet.values][2:4]
    assert (header[2], late[0], late[2:4]) == ("north\nbase 200", "late", (0.6, "▲"))
    assert "high" in table.query("mark != ''")._repr_html_()


def test_weights_filters_and_bands(run):
    result = run()
    weighted = result.crosstab("code", "region", weight="w").loc[("north", "late")]
    assert weighted[["share", "base"]].tolist() == pytest.approx([0.75, 320**2 / 560])
    where = {"plan": "pro", "code": ["late", "rude"]}
    assert result.crosstab("code", "region", where=where).loc[("north", "late"), "base"] == 80
    bands = result.crosstab("code", "age").xs("late", level="code")
    assert 3 <= len(bands) <= 7
    assert bands["base"].sum() == 600
    one = result.shares("code", where={"age": bands.index[0]})
    assert one["count"].sum() == bands["base"].iloc[0]


@pytest.mark.parametrize("weight", [None, -1])
def test_a_bad_weight_is_refused_with_its_row_on_the_sheet(run, weight):
    table = reviews()
    table.loc[15, "w"] = weight
    result = run(table)
    for count in (result.shares, result.crosstab):
        with pytest.raises(ToolkitError, match="'w' of row 17 "):
            count("code", "region", weight="w")
    with pytest.raises(ToolkitError, match="'w' of row 17 "):
        result.findings(weight="w")


def test_findings_are_counted_without_a_call(run, provider, tmp_path):
    result = run(kept=[*KEPT, "text"])
    calls = len(provider.requests)
    found = result.findings(["region", "plan"], over="date:month", score="rating")
    columns = "kind field value segment figure against base q sentence rows low high"
    assert " ".join(found.frame) == columns
    assert found.frame.dropna(subset="value")["kind"].tolist() == ["top"] * 3 + [
        "segment",
        "driver",
    ]
    (place,) = told(found, "segment").dropna(subset="value").itertuples()
    rows = result.numbered().set_index("row_number").loc[place.rows]
    assert rows[["region", "code"]].value_counts().to_dict() == {("north", "late"): 120}
    page = brief_of(found, tmp_path)
    parts = ["nobody has checked", "How are we doing?", "Themes", "What goes with the rating"]
    parts += [place.sentence, "Over time", "In their words", "How it was made"]
    parts += ["600 answered", "Rows left out", "mock", "Judge the review.", "Cost", "Accuracy"]
    assert re.search(".*".join(map(re.escape, parts)), page.text, re.DOTALL)
    assert found._repr_html_().partition("</style>")[2].strip() in (
        tmp_path / "brief.html"
    ).read_text(encoding="utf-8")
    book = openpyxl.load_workbook(found.to_excel(tmp_path / "tables.xlsx"))
    assert [cell.value for cell in book["findings"]["B"][1:]] == found.frame["sentence"].tolist()
    assert {"shares", "by region", "by plan", "method"} < {*book.sheetnames}
    assert len(provider.requests) == calls


def test_a_filter_holds_for_every_finding_and_is_named(run, tmp_path):
    found = run().findings("plan", where={"region": ["south", "west"]})
    assert found.frame["base"].tolist() == [400] * 3
    text = brief_of(found, tmp_path).text
    assert "only where region is south or west" in text
    assert "There is no clear difference by plan." in text


def test_since_tells_what_changed_in_the_rows_that_were_added(run):
    first = reviews()
    earlier = run(first)
    result = run(pd.concat([first, reviews(300, 600).assign(text=first["text"][0])]))
    for since in (earlier, earlier.run_id):
        (change,) = told(result.findings(since=since), "change").itertuples()
        assert (change.value, change.figure, change.base) == ("late", 1, 300)
        assert change.rows == list(range(602, 902))
    assert "too few new reviews" in repr(result.findings(since=result))


def test_since_refuses_a_run_that_cannot_be_compared(run):
    result = run()
    with pytest.raises(ToolkitError, match="another question"):
        result.findings(since=run(prompt="Judge the food."))
    with pytest.raises(ToolkitError, match=r"earlier run cannot.*'w'"):
        result.findings(since=run(reviews(90, 7), kept=[]), weight="w")


def test_the_gap_between_two_models_is_no_change_in_the_rows(run):
    first = reviews(90)
    earlier = run(first)
    other = replace(earlier.analysis, model=replace(earlier.analysis.model, name="other"))
    with pytest.raises(ToolkitError, match="could come from the model"):
        other.run(first.assign(text=first["text"] + "!")).findings(since=earlier)
    grown = other.run(pd.concat([first, reviews(90, 90)], ignore_index=True))
    assert grown.findings(since=earlier).search.waves.label == "new rows"


def test_the_brief_has_the_corrected_figures_once_rows_are_checked(run, tmp_path):
    table = reviews(300)
    result = run(table.assign(text=table["text"] + "." + table.index.astype(str)))
    review = result.review("code", size=60)
    for at in range(60):
        review.record(at, "late" if at % 4 == 0 else review.item(at).answer)
        if at == 9:
            assert "That takes 20 more" in result.findings().caveats[0]
    found, late = result.findings("region"), result.shares("code").loc["late"]
    assert found.frame["figure"][0] == late["share"] > late["count"] / 300
    text = brief_of(found, tmp_path).text
    assert "Nobody has checked" not in text
    assert f"{result.evaluate('code').accuracy:.0%} right" in text


def test_failed_rows_and_a_sample_are_named_at_the_top(run):
    table = reviews()
    table.loc[:59, "text"] = "no such code"
    with pytest.warns(toolkit.ToolkitWarning, match="60 failed"):
        assert "60 of 600 rows have no answer" in run(table).findings().caveats[1]
    sampled = run(sample=200)
    assert "random sample of the table's 600" in sampled.findings().caveats[1]
    late = sampled.shares("code").loc["late"]
    assert late["low"] < 1 / 3 < late["high"]


def test_quotes_are_the_kept_rows_own_words(run, tmp_path):
    table = reviews()
    text = brief_of(run(table, [*KEPT, "text"]).findings(), tmp_path).text
    quotes = re.findall(r"(.*) row (\d+)\n", text)
    assert quotes
    assert all(table["text"][int(row) - 2] == quote for quote, row in quotes)
    text = brief_of(run(table, columns=["text", "region"]).findings(), tmp_path).text
    assert "what I say" not in text
    assert "In their words" not in text


def test_a_quote_is_the_sentence_that_speaks_of_its_theme(run, tmp_path):
    table = reviews().assign(text="late: the button broke at once. The parcel came late again.")
    table["text"] += " Nothing else to report here."
    text = brief_of(run(table, ["text"]).findings(), tmp_path).text
    assert "The parcel came late again." in text
    assert "Nothing else" not in text


def test_only_a_verified_quote_is_shown(run, provider, tmp_path):
    def answer(request):
        code = request.data["text"].partition(":")[0]
        quote = "THAT IS WHAT I SAY" if code == "late" else "words of the model"
        return {"code": code, "quote": quote, "why": "an unchecked remark"}

    provider.script = answer
    fields = FIELDS | {"quote": {"type": "string", "quote": True}, "why": {"type": "string"}}
    text = brief_of(run(fields=fields).findings(), tmp_path).text
    assert re.findall(r"(.*) row \d+\n", text) == ["that is what I say"]


def test_text_stays_text_and_nothing_is_fetched(run, tmp_path):
    codes = ["<script>alert(1)</script>", "=1+1", '"><img src=x onerror=y> {{ 7 * 7 }}']
    table = reviews(codes=codes).replace({"north": "=2+2", "south": "<b onclick=x>北"})
    table["text"] = table["text"].str.replace("that is what I say, in ", "")
    result = run(table, [*KEPT, "text"], {"code": {"type": "enum", "values": codes}})
    found = result.findings("region", over="date:month", score="rating")
    for page in (brief_of(found, tmp_path), Page(result.crosstab("code", "region")._repr_html_())):
        assert all(text in page.text for text in [*codes, "<b onclick=x>北"])
        assert not page.tags & {"script", "link", "a", "iframe"}
        assert not [name for name, _ in page.attributes if name.startswith("on")]
        assert all(link.startswith("data:") for name, link in page.attributes if name == "src")
    book = openpyxl.load_workbook(found.to_excel(tmp_path / "tables.xlsx"))
    cells = [cell for sheet in book for row in sheet for cell in row]
    assert {"=1+1", "=2+2"} <= {cell.value for cell in cells}
    assert "f" not in {cell.data_type for cell in cells}


def test_an_unfinished_run_keeps_the_brief_that_was_there(run, tmp_path):
    result = run()
    good = result.findings().to_html(tmp_path / "brief.html").read_bytes()
    run_of(result).about = replace(result.about, stopped="The budget is spent.")
    with pytest.warns(toolkit.ToolkitWarning, match="is kept beside"):
        result.findings().to_html(tmp_path / "brief.html")
    assert (tmp_path / "brief.old-1.html").read_bytes() == good


def test_many_segments_make_a_brief_short_enough_for_mail(run, tmp_path):
    table = reviews(12_000).assign(region=[f"第{n % 300}号店" for n in range(12_000)])
    found = run(table, [*KEPT, "text"]).findings(["region", "age"], over="date:month")
    assert "15 of 300 are shown" in brief_of(found, tmp_path).text
    assert (tmp_path / "brief.html").stat().st_size < 100_000
