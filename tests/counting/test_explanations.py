"""Gaps that are significant and yet no findings, and what checks do to findings."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import findings as simulated
from tests.counting.finding import USUAL, WORSE, find, late_in, mix, of_kind, remarks, sentences
from toolkit import ToolkitError
from toolkit.counting import Checks, crosstab


@pytest.mark.parametrize("trap", simulated.TRAPS.values(), ids=simulated.TRAPS)
def test_a_trap_seldom_gives_a_finding_and_hides_no_true_one(trap):
    assert simulated.trapped(trap, 8) <= 1 / 8
    assert simulated.trapped(trap, 2, planted=True) == 1


@pytest.mark.parametrize(("length", "is_copy"), [(200, True), (9, False)])
def test_copies_of_a_long_text_are_one_voice_and_stock_answers_are_not(answers, length, is_copy):
    keys = np.append(np.arange(1000), [0] * 60)
    shop = ["north"] * 100 + ["south"] * 900 + ["north"] * 60
    table = answers(code=mix(1000, **USUAL) + ["late"] * 60, shop=shop, keys=keys)
    found = find(replace(table, text_lengths=np.full(1060, length)), "shop")
    assert of_kind(found, "segment").empty == is_copy
    assert ("60 rows repeat the text of another row" in " ".join(found.caveats)) == is_copy
    assert of_kind(found, "top")["base"].iloc[0] == 1060


def test_a_table_of_short_texts_that_was_exported_twice_is_tested_once(answers):
    codes, shop = late_in(100, 0.35) + late_in(100, 0.2), ["north"] * 100 + ["south"] * 100
    once = answers(code=codes, shop=shop, keys=np.arange(200))
    twice = answers(code=codes * 2, shop=shop * 2, keys=np.arange(400) % 200)
    q = [crosstab(table, "code", "shop")["q"].tolist() for table in (once, twice)]
    assert q[1] == pytest.approx(q[0], nan_ok=True)


def test_a_respondent_counts_once_and_the_method_says_which_holds(answers):
    author = [*range(1000), *[0] * 60]
    shop = ["north"] * 100 + ["south"] * 900 + ["north"] * 60
    table = answers(code=mix(1000, **USUAL) + ["late"] * 60, shop=shop, author=author)
    plain, allowed = find(table, "shop"), find(table, "shop", respondent="author")
    assert (len(of_kind(plain, "segment")), len(of_kind(allowed, "segment"))) == (1, 0)
    assert "Rows are taken as independent" in plain._repr_html_()
    assert "from 1,000 respondents" in allowed._repr_html_()
    assert set(crosstab(table, "code", "shop", respondent="author")["mark"]) == {""}


def test_a_respondent_must_be_a_kept_column(answers):
    table = answers(code=mix(100, **USUAL))
    with pytest.raises(ToolkitError, match="is an answer field"):
        find(table, respondent="code")
    with pytest.raises(ToolkitError, match="passthrough"):
        find(table, respondent="author")


def test_a_gap_that_another_column_explains_is_said_to_be_so(answers):
    sizes = {("north", "pro"): 800, ("north", "free"): 200, ("south", "pro"): 200}
    sizes["south", "free"] = 800
    cells = [cell for cell, size in sizes.items() for _ in range(size)]
    shapes = {"pro": WORSE, "free": USUAL}
    codes = [code for (_, plan), size in sizes.items() for code in mix(size, **shapes[plan])]
    region, plan = zip(*cells, strict=True)
    stars = [2 + 2 * (each == "free") + n // 10 % 2 for n, each in enumerate(plan)]
    table = answers(code=codes, region=region, plan=plan, stars=stars)
    found = find(table, ["region", "plan"], score="stars")
    assert set(of_kind(found, "segment")["segment"]) == {"pro"}
    assert of_kind(found, "driver").empty
    assert (
        "The theme “late” is more common in region north (52%, against 28%), but not clearly so "
        "among rows with the same plan. So it may only reflect a difference in plan."
    ) in remarks(found)


def test_a_whole_regions_effect_is_not_told_of_each_of_its_shops(answers):
    shop = np.arange(8).repeat(300)
    table = answers(code=mix(600, **WORSE) + mix(1800, **USUAL), shop=shop, region=shop // 2)
    found = find(table, ["shop", "region"]).search.findings
    assert [(x.by, x.segment) for x in found if x.kind == "segment"] == [("region", 0)]


def test_a_wordy_segment_is_said_once(answers):
    random, is_wordy = np.random.default_rng(0), np.arange(4000) < 1000
    has = random.random((4000, 3)) < np.where(is_wordy, 0.45, 0.3)[:, None]
    codes = [np.array(["late", "rude", "price"])[row].tolist() for row in has]
    table = answers(codes=codes, shop=np.where(is_wordy, "north", "south"), keys=np.arange(4000))
    found = find(replace(table, text_lengths=np.where(is_wordy, 150, 100)), "shop")
    assert of_kind(found, "segment").empty
    (remark,) = map(str, found.overview.remarks)
    assert remark.startswith("Rows at shop north are 50% longer on average, and mention more")


def test_a_list_in_which_one_code_dominates_is_not_taken_for_wordiness(answers):
    codes = [["late"] * (n % 10 < (6 if n < 300 else 2)) for n in range(900)]
    found = find(answers(codes=codes, shop=["north"] * 300 + ["south"] * 600), "shop")
    assert of_kind(found, "segment")["segment"].tolist() == ["north"]


@pytest.mark.parametrize("seed", range(12))
def test_a_crosstab_marks_just_the_findings(answers, seed):
    random, shop = np.random.default_rng(seed), np.arange(1200) % 6
    is_late = random.random(1200) < 0.2 + 0.13 * (shop == 0)
    code = np.where(is_late, "late", random.choice(["rude", "price"], 1200))
    table = answers(code=code, bad=random.random(1200) < 0.3 + 0.13 * (shop == 1), shop=shop)
    found = of_kind(find(table, "shop"), "segment")
    marked = {
        (field, value, segment): q
        for field in ("code", "bad")
        for (segment, value), q in crosstab(table, field, "shop").query("mark != ''")["q"].items()
    }
    assert marked == {(x.field, x.value, x.segment): x.q for x in found.itertuples()}


def test_an_unreliable_code_gets_no_finding_and_is_listed(answers):
    said = mix(500, **WORSE) + mix(500, **USUAL)
    drawn = list(range(0, 1000, 7))
    truth = {row: "other" if said[row] == "late" else said[row] for row in drawn}
    found = find(answers(Checks(truth, drawn), code=said, shop=np.arange(1000) // 500), "shop")
    assert "late" not in found.frame["value"].tolist()
    assert any(caveat.startswith("Needs work: “late” (F1 0.00)") for caveat in found.caveats)


def test_an_unchecked_matchers_brief_is_a_draft_without_intervals(answers):
    codes = mix(500, **WORSE) + mix(500, **USUAL)
    stars = [2 if code == "late" else 4 + n % 2 for n, code in enumerate(codes)]
    table = replace(answers(code=codes, wave=np.arange(1000) // 500, stars=stars), by_matcher=True)
    found = find(table, "wave", "wave", "stars")
    assert set(found.frame["kind"]) == {"top", "segment", "change", "driver"}
    assert found.frame.dropna(subset="value")["sentence"].str.contains(r"(?i)about \d").all()
    assert sentences(found, "top")[0] == "About 40% of rows are about “late”."
    assert found.overview.title == "Draft: Findings"
    assert "interval" not in find(table, "wave", "wave")._repr_html_()
    checked = replace(table, checks={"code": Checks(dict(enumerate(codes[:40])), range(40))})
    assert "raft" not in find(checked, "wave")._repr_html_()


def test_corrected_figures_come_with_their_intervals(answers):
    codes = mix(500, **WORSE) + mix(500, **USUAL)
    stars = [2 if code == "late" else 4 + n % 2 for n, code in enumerate(codes)]
    drawn = range(0, 1000, 7)
    checks = Checks({row: codes[row] for row in drawn}, drawn)
    table = answers(checks, code=codes, wave=np.arange(1000) // 500, stars=stars)
    found = find(table, "wave", "wave", "stars")
    for line, statement in zip(found.frame.itertuples(), found.statements, strict=True):
        assert "95% interval" in statement.small_print
        if line.kind != "driver" and line.value is not None:
            assert f"{line.low:.0%} to {line.high:.0%}" in statement.small_print


def test_a_new_code_has_its_note(answers):
    codes = mix(1000, **USUAL)
    checks = Checks(dict(enumerate(codes[:60])), range(60), unjudged={"price": range(60)})
    found = find(answers(checks, code=codes))
    assert "New or redefined since the checks were made: “price”." in " ".join(found.caveats)
