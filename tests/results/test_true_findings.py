"""Ordinary tables that could make findings say false things, through the public interface."""

import numpy as np
import pandas as pd
import pytest

import toolkit
from tests.results.conftest import answered, check, read

BOOK = toolkit.Codebook({"late": "Slow delivery", "rude": "Bad manners", "price": "The cost"})
WORDS = "is what this customer wrote about, at some length, in review number"


def reviews(late, seed=0, **columns):
    """One row for each chance in `late`. A text starts with its code."""
    random = np.random.default_rng(seed)
    others = random.choice(["rude", "price"], len(late))
    codes = np.where(random.random(len(late)) < late, "late", others)
    texts = [f"{code} {WORDS} {seed}-{number}" for number, code in enumerate(codes)]
    return pd.DataFrame({"text": texts, **columns})


def monthly(shares, size=200, end="2024-12"):
    months = pd.period_range(end=end, periods=len(shares), freq="M").repeat(size)
    days = pd.to_timedelta(np.arange(len(months)) % months.days_in_month, "D")
    return reviews(np.repeat(shares, size), date=(months.start_time + days).strftime("%Y-%m-%d"))


def coded(table, book=BOOK, answer=lambda text: text.split()[0], **settings):
    kept = [name for name in table if name != "text"]
    preset = book.preset(other=False)
    return answered(table, lambda x: {"code": answer(x)}, preset, passthrough=kept, **settings)


def gaps(found):
    frame = found.frame
    return frame[(frame["kind"] != "top") & frame["value"].notna()]


def test_a_fall_from_a_peak_is_a_fall():
    found = gaps(
        coded(monthly([0.1] * 9 + [0.45, 0.45, 0.28], 400)).findings(
            over="date:month", new_topics=False
        )
    )
    (change,) = found[found["kind"] == "change"].itertuples()
    assert (change.figure, change.against) == pytest.approx((0.28, 0.45), abs=0.05)
    assert all(word in change.sentence for word in ("fell", "November", "December"))


def test_an_old_shift_is_a_trend_and_a_yearly_peak_has_last_years_figure():
    shift = gaps(
        coded(monthly([0.1] * 6 + [0.3] * 6)).findings(over="date:month", new_topics=False)
    )
    assert shift[["kind", "segment"]].to_numpy().tolist() == [["trend", "2024-07"]]
    peak = gaps(
        coded(monthly([0.4] + [0.1] * 11 + [0.4], 100)).findings(
            over="date:month", new_topics=False
        )
    )
    assert "December 2023" in peak[peak["kind"] == "change"]["sentence"].item()


def test_stray_dates_hide_no_rise():
    table = monthly([0.1] * 3 + [0.35])
    table.loc[:4, "date"] = ["2035-03-01", "2052-07-09", *["1970-01-01"] * 3]
    found = coded(table).findings(over="date:month", new_topics=False)
    assert gaps(found)["segment"].tolist() == ["2024-12"]
    assert "2052" in " ".join(found.caveats)


def test_new_rows_on_top_of_a_file_with_many_blanks_are_compared_with_the_old():
    old, new = reviews([0.2] * 1500), reviews([0.4] * 600, seed=1)
    for table in (old, new):
        table.loc[np.random.default_rng(0).random(len(table)) < 0.6, "text"] = None
    grown = pd.concat([new, old], ignore_index=True)
    (change,) = gaps(coded(grown).findings(since=coded(old), new_topics=False)).itertuples()
    assert (change.figure, change.against) == pytest.approx((0.4, 0.2), abs=0.06)
    with pytest.raises(toolkit.ToolkitError, match="sample"):
        coded(grown, rows={"sample": 500}).findings(since=coded(old, rows={"sample": 400}))


def test_an_edited_definition_is_no_change():
    wider = toolkit.Codebook({"late": "Any wait", "rude": "Bad manners", "price": "The cost"})
    earlier, now = coded(reviews([0.2] * 100)), coded(reviews([0.5] * 100, seed=1), wider)
    with pytest.raises(toolkit.ToolkitError, match="definitions"):
        now.findings(since=earlier)


def test_correcting_january_by_hand_is_no_fall_in_february():
    def misses_half(text):
        return "rude" if text.startswith("late") and int(text[-1]) % 2 else text.split()[0]

    table = monthly([0.4, 0.4], 300, "2024-02")
    january = coded(table[:300], answer=misses_half)
    truth = table["text"][:300].str.split().str[0]
    january.correct("code", dict(zip(january.numbered()["row_number"], truth, strict=True)))
    found = coded(table, answer=misses_half).findings(over="date:month", new_topics=False)
    assert gaps(found).empty
    assert [each.reason for each in found.search.withheld] == ["uneven corrections"]


def test_a_pasted_text_and_one_keen_author_make_no_finding():
    table = reviews([0.15] * 600, shop=[*"abc"] * 200, author=range(600))
    pasted = pd.DataFrame({"text": [f"late {WORDS}"] * 60, "shop": "a", "author": 1000})
    found = coded(pd.concat([table, pasted], ignore_index=True)).findings("shop")
    assert gaps(found).empty
    assert found.search.copies.most == 60
    keen = coded(pd.concat([table, reviews([1] * 60, 1, shop="a", author=0)], ignore_index=True))
    assert len(gaps(keen.findings("shop"))) == 1
    assert gaps(keen.findings("shop", respondent="author")).empty


def test_a_region_that_only_goes_with_the_plan_has_no_finding():
    north = np.arange(1500) < 500
    pro = np.random.default_rng(5).random(1500) < np.where(north, 0.8, 0.2)
    plan, region = np.where(pro, "pro", "basic"), np.where(north, "north", "south")
    found = coded(reviews(np.where(pro, 0.45, 0.15), plan=plan, region=region))
    assert gaps(found.findings(["region", "plan"]))["segment"].tolist() == ["pro"]


def test_non_answers_are_in_no_base(provider):
    provider.script = lambda request: {"code": request.data["text"]}
    texts = ["late", "rude", "n/a", "n/a"] * 50 + ["late", "rude"] * 100
    table = pd.DataFrame({"text": texts, "shop": np.repeat(["a", "b"], 200)})
    result = toolkit.Analysis(BOOK.preset(), ["text"], ["shop"], model=provider.model()).run(table)
    assert result.crosstab("code", "shop")["base"]["a", "late"] == 100
    assert gaps(result.findings("shop")).empty


def test_checking_every_row_leaves_the_interval_of_the_rows():
    result = coded(reviews([0.3] * 100))
    before = result.findings().frame[["figure", "low", "high"]]
    check(result.review("code", 100))
    pd.testing.assert_frame_equal(result.findings().frame[[*before]], before, atol=1e-6)


def test_a_dont_know_code_does_not_reverse_the_driver():
    table = reviews([0.3] * 600)
    late, random = table["text"].str.startswith("late"), np.random.default_rng(1)
    table["stars"] = np.where(late, random.integers(1, 4, 600), random.integers(3, 6, 600))
    table.loc[late & (table.index % 3 == 0), "stars"] = 99
    found = coded(table).findings(score="stars")
    (driver,) = gaps(found).itertuples()
    assert (driver.figure, driver.against) == pytest.approx((2, 4), abs=0.2)
    assert "99" in found._repr_html_()


def test_a_crosstab_of_complaints_marks_just_the_findings(tmp_path):
    table = reviews(np.tile([0.5, 0.2, 0.2], 300), shop=[*"abc"] * 300)

    def answer(text):
        tone = "negative" if int(text[-1]) < 6 else "positive"
        return {"mentions": [{"code": text.split()[0], "tone": tone}]}

    result = answered(table, answer, BOOK.preset(several=True, tone=True, other=False))
    found = gaps(result.findings("shop"))
    for field in ("complaints", "praise"):
        marks = result.crosstab(field, "shop")["mark"]
        told = found[found["field"] == field]
        assert marks.index[marks != ""].tolist() == [("a", "late")]
        assert told[["segment", "value"]].to_numpy().tolist() == [["a", "late"]]
    check(result.review("mentions", 40), truth=lambda x: [f"{x.split()[0]} (negative)"])
    assert result.evaluate("complaints").by_value["precision"].tolist() == [1, 1, 1]
    assert result.shares("complaints")["share"].sum() > 0.75
    sheets = read(result.to_excel(tmp_path / "out.xlsx", by="shop"), sheet_name=None)
    assert "complaints" in sheets["breakdown"].to_numpy()
