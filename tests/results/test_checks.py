import json

import pandas as pd
import pytest

import toolkit
from tests.results.conftest import MOOD, answered, check, mistaken, read, reviews, truthful
from toolkit import Codebook, Preset, ToolkitError, ToolkitWarning
from toolkit.asking import Outcome
from toolkit.checks import lessons_of
from toolkit.digests import random_order
from toolkit.files import home
from toolkit.results import run_of, summary_of
from toolkit.store.databases import Database
from toolkit.store.migrations import check_upgrades

TRUE = [0.5, 0.3, 0.2]
TWO = {"mood": {"type": "enum", "values": ["good", "bad"]}}


def covers(shares, true=TRUE):
    return ((shares["low"] <= true) & (shares["high"] >= true)).all()


def unchecked(review):
    return [review.item(n) for n in range(len(review)) if review.item(n).checked is None]


def test_another_question_does_not_take_the_checks_and_is_offered_them(result, table):
    check(result.review("mood", size=60))
    other = answered(table, preset=Preset("Was the food bad?", MOOD))
    assert other.shares("mood")["share"].tolist() == [0.7, 0.3, 0]
    assert other.final.equals(other.frame)
    how = f'import_checks("{result.run_id}")'
    assert how in repr(other)
    with pytest.raises(ToolkitError, match="60 of these rows have checks"):
        other.evaluate("mood")
    toolkit.store.delete_run(result.run_id)
    assert len(other.import_checks(result.run_id)) == 60
    pd.testing.assert_frame_equal(other.shares("mood"), result.shares("mood"))
    assert how not in repr(other)


def test_model_order_kept_columns_and_spelling_make_no_other_question(result, table):
    check(result.review("mood", size=40))
    spelled = Preset("Judge  the review.\n", {"mood": MOOD["mood"] | {"nullable": False}})
    again = answered(table[::-1], preset=spelled, passthrough=[], model="another")
    pd.testing.assert_frame_equal(again.shares("mood"), result.shares("mood"))


def test_a_check_from_before_a_value_existed_does_not_overrule_it(table):
    old = answered(table, preset=Preset("Judge the review.", TWO))
    check(old.review("mood", size=60), truth=lambda text: mistaken(text)["mood"])
    new = answered(table, truthful)
    assert new.shares("mood")["share"].tolist() == TRUE
    assert "sent back for review" in str(new.import_checks(old))
    assert new.final["mood"].tolist() == table["truth"].tolist()
    assert covers(new.shares("mood"))
    assert {item.ask_about for item in unchecked(new.review("mood", size=60))} == {("mixed",)}
    check(new.review("mood", size=60))
    assert (new.evaluate("mood").checked, new.evaluate("mood").accuracy) == (60, 1)


def test_under_thirty_checks_the_final_values_are_counted(result):
    review = result.review("mood")
    was = review.item(0).answer
    review.record(0, "mixed")
    shares = result.shares("mood")
    assert shares.loc["mixed", "share"] == 1 / 200
    assert shares.loc[was, "count"] == {"good": 139, "bad": 59}[was]
    assert "29 more random checks" in repr(shares)


def test_segments_are_corrected_and_add_up_to_the_headline(result):
    check(result.review("mood", size=80))
    whole, parts = result.shares("mood"), result.shares("mood", by="shop")
    assert all(covers(shares) for shares in (whole, parts.loc["north"], parts.loc["south"]))
    assert parts.groupby("mood")["share"].mean().to_dict() == pytest.approx(dict(whole["share"]))


def test_a_grown_table_keeps_its_correction_and_asks_for_a_few_new_rows(result):
    check(result.review("mood", size=120))
    grown = answered(reviews(210))
    assert grown.shares("mood")["share"].tolist() == pytest.approx(
        result.shares("mood")["share"].tolist(), abs=0.01
    )
    assert "no draw covers 10 of the rows" in repr(grown.shares("mood"))
    review = grown.review("mood", size=120)
    assert [item.row_number > 200 for item in unchecked(review)] == [True] * 6
    check(review)
    assert grown.shares("mood").attrs["note"] == "corrected by 126 checks"


def test_one_check_does_not_stand_for_a_month_of_new_rows(result):
    check(result.review("mood", size=60))
    grown = answered(reviews(400))
    before, review = grown.shares("mood")["share"], grown.review("mood", size=60)
    review.record(review.next_unchecked(), "mixed")
    assert (grown.shares("mood")["share"] - before).abs().max() < 0.01


def test_retrying_failed_rows_keeps_the_correction(table):
    failing = answered(table, lambda t: Outcome(None, error="No.") if "19" in t else mistaken(t))
    check(failing.review("mood", size=60))
    assert answered(table).shares("mood").attrs["uncovered"] == failing.counts["error"] == 12


def test_a_failed_row_that_a_person_fills_in_is_counted(table):
    result = answered(table[:4], lambda t: Outcome(None, error="No.") if "3" in t else mistaken(t))
    result.correct("mood", {4: "bad"})
    assert result.shares("mood")[["share", "failed"]].to_numpy().tolist() == [
        [0.75, 0],
        [0.25, 0],
        [0, 0],
    ]
    assert (result.frame["status"][3], result.final["status"][3]) == ("error", "done")


def test_checks_of_a_small_part_do_not_speak_for_the_table(table):
    check(answered(table[table["truth"] == "mixed"]).review("mood", size=35))
    shares = answered(table).shares("mood")
    assert ("low" in shares, shares.loc["mixed", "count"]) == (False, 35)


def test_checks_of_a_random_sample_speak_for_its_whole_table():
    trial = answered(reviews(1000), rows={"sample": 100})
    plain = trial.shares("mood")
    assert covers(plain, [0.7, 0.3, 0])
    assert "sampled from 1,000 rows" in trial.crosstab("mood", "shop")._repr_html_()
    assert "1,000" in trial.findings("shop")._repr_html_()
    assert "A random sample of 100 of 1,000 rows" in repr(trial)
    check(trial.review("mood", size=60))
    whole = answered(reviews(1000))
    assert whole.shares("mood").attrs["note"] == "corrected by 60 checks"
    assert len(unchecked(whole.review("mood", size=70))) == 10
    widths = [(s["high"] - s["low"])["good"] for s in (trial.shares("mood"), whole.shares("mood"))]
    assert widths[0] > widths[1]


def test_a_correction_reaches_every_figure_and_is_no_sample(result, table, tmp_path):
    result.review("mood")
    result.correct("mood", dict.fromkeys(table.index[table["truth"] == "mixed"] + 1, " MIXED"))
    assert result.final["mood"].tolist() == table["truth"].tolist()
    assert "mixed" not in result.frame["mood"].tolist()
    assert result.shares("mood")["share"].tolist() == TRUE
    assert result.crosstab("mood", "shop").loc["north", "share"].tolist() == TRUE
    assert "mixed" in result.findings().frame["value"].tolist()
    assert pd.read_csv(result.to_csv(tmp_path / "a.csv"))["mood.final"].equals(table["truth"])
    with pytest.raises(ToolkitError, match="No answer of mood is checked"):
        result.evaluate("mood")
    result.correct("mood", {9: None})
    assert toolkit.open_run(result.run_id).final["mood"][8:10].tolist() == ["good", "mixed"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({1: "bad", 2: "goood"}, "Row 2: Unknown mood value"),
        ({1: "bad", 0: "bad"}, "row_number 0"),
        (pd.Series({1: "bad"}), "by row_number"),
    ],
)
def test_a_bad_correction_changes_nothing(result, values, message):
    with pytest.raises(ToolkitError, match=message):
        result.correct("mood", values)
    assert result.final.equals(result.frame)


def test_cannot_tell_goes_on_and_widens_the_bars(result):
    review = check(result.review("mood", size=60))
    before = result.shares("mood")
    for number in range(5):
        review.record(number, "can't tell")
    after = result.shares("mood")
    assert after.attrs["note"] == "corrected by 55 checks; 5 were skipped or could not be told"
    assert ((after["high"] - after["low"]) > (before["high"] - before["low"])).all()


def coded(table, book, names, **options):
    def answer(text):
        return {"codes": [names[mistaken(text)["mood"]], *["late"] * text.endswith("0")]}

    return answered(table, answer, book.preset(several=True, **options))


def codes_of(text):
    return f"{text.split()[0]}; " + "Late" * text.endswith("0")


def test_lists_are_reviewed_scored_and_corrected(table):
    result = coded(
        table, Codebook(["good", "bad", "mixed", "late"]), {"good": "good", "bad": "bad"}
    )
    check(result.review("codes", size=80), truth=codes_of)
    scores = result.evaluate("codes").by_value
    assert scores.loc["late", ["precision", "recall", "f1"]].tolist() == [1, 1, 1]
    assert scores.loc["mixed", "recall"] == 0
    assert covers(result.shares("codes"), [*TRUE, 0.1, 0])


def test_checks_follow_a_codebook_through_renames_and_merges(table, tmp_path):
    book = Codebook(["good", "bad", "mixed", "late"])
    check(coded(table, book, {"good": "good", "bad": "bad"}).review("codes", 80), truth=codes_of)
    book = Codebook.read(
        book.rename("good", "fine").merge(["bad", "mixed"], "poor").save(tmp_path / "b.xlsx")
    )
    result = coded(table, book, {"good": "fine", "bad": "poor"})
    assert result.evaluate("codes").checked == 80
    assert covers(result.shares("codes"), [0.5, 0.5, 0.1, 0])
    learned = lessons_of(run_of(result).plan, run_of(result).store)["codes"].checks
    assert len(learned) == 80
    assert all(("fine" in str(found)) == ("good" in text) for text, found in learned.items())
    stranger = coded(table, Codebook(["hot", "cold", "wet", "late"]), {"good": "hot", "bad": "wet"})
    assert stranger.final.equals(stranger.frame)


def test_the_matcher_is_named_and_its_least_sure_rows_are_no_sample(table):
    def answer(text):
        return Outcome(mistaken(text), by="matcher", score=1 - int(text.split()[-1]) / 200)

    result = answered(table, answer, model="local:match")
    assert "These answers come from a matcher" in result._repr_html_()
    assert "Nothing has been checked" in repr(result)
    review = check(result.review("mood", size=40, least_sure=True))
    drawn = [review.item(n).row_number for n in range(40)]
    assert drawn[0] == 200
    assert min(drawn) > 150
    assert "low" not in result.shares("mood")
    next_row = result.review("mood", least_sure=True).item(0).row_number
    assert next_row == max({*range(1, 201)} - {*drawn})


def test_an_unsure_row_waits_if_one_like_it_has_been_drawn():
    confidence = {
        "The parcel came a week late": 0.01,
        "The parcel came a week late again": 0.02,
        "Rude staff on the phone": 0.05,
        "Good value": 0.9,
    }
    result = answered(
        pd.DataFrame({"text": [*confidence], "shop": "north"}),
        lambda text: Outcome(mistaken(text), by="matcher", score=confidence[text]),
        model="local:match",
    )
    review = result.review("mood", least_sure=True)
    assert [review.item(n).row_number for n in range(4)] == [1, 3, 2, 4]
    assert result.review("mood", size=2, least_sure=True).item(1).row_number == 3


def test_a_cascades_audit_corrects_its_shares():
    def answer(text):
        if int(text.split()[-1]) >= 1100:
            return truthful(text)
        if int(text.split()[-1]) % 11:
            return Outcome(mistaken(text), by="classifier")
        return Outcome(truthful(text), guess=mistaken(text))

    result = answered(reviews(1200), answer, cascade=toolkit.Cascade())
    for each in (result, toolkit.open_run(result.run_id)):
        assert each.shares("mood")["share"].tolist() == pytest.approx(TRUE, abs=0.02)
        assert "corrected by 100 audited rows" in repr(each.shares("mood"))


def test_changes_are_told_only_against_the_same_question(result, table):
    worse = table.assign(text=table["text"].str.replace("good", "bad") + "!")
    found = answered(worse).findings(since=result.run_id).frame
    assert found[found["kind"] == "change"]["figure"].tolist()[0] in (0.8, 0.2)
    with pytest.raises(ToolkitError, match="asked another question"):
        answered(worse, preset=Preset("Was the food bad?", MOOD)).findings(since=result)


def as_checked_by_0_1_0(results, table):
    """Forty checks and their draw in format 1, beside runs as that version saved them."""
    for result in results:
        saved, tables = run_of(result).stored()
        del saved["about"]["notes"]
        run_of(result).store.runs.save(result.run_id, saved, tables)
    keys = run_of(results[0]).row_keys
    rows = random_order(keys, "0")[:40]
    checks = [(int(keys[row]), json.dumps(table["truth"][row])) for row in rows]
    with Database(home() / "reviews.sqlite", check_upgrades(None)[:1]).open() as db:
        db.executemany("INSERT INTO checks VALUES ('mood', ?, ?)", checks)
        db.execute("INSERT INTO draws VALUES ('mood', ?, '0', 100)", [int(keys.sum())])


def test_old_checks_go_to_the_only_question_that_fits(result, table):
    as_checked_by_0_1_0([result, answered(table, preset=Preset("Good?", TWO))], table)
    assert summary_of(answered(table, preset=Preset("Was the food bad?", MOOD))).accuracy == []
    assert result.evaluate("mood").checked == 40


@pytest.mark.parametrize("pruned", [False, True])
def test_other_old_checks_are_offered(result, table, pruned):
    other = answered(table, preset=Preset("Was the food bad?", MOOD))
    as_checked_by_0_1_0([result, other], table)
    if pruned:
        for each in (result, other):
            toolkit.store.delete_run(each.run_id)
    assert result.final.equals(result.frame)
    assert 'import_checks("0.1.0")' in repr(result)
    result.import_checks("0.1.0")
    assert result.evaluate("mood").checked == 40
    assert other.final.equals(other.frame)


@pytest.mark.parametrize("damage", [slice(0, 100), slice(-4096, None), slice(8192, 12288)])
def test_damaged_checks_do_not_stop_an_export(result, tmp_path, damage):
    check(result.review("mood", size=40))
    content = bytearray((home() / "reviews.sqlite").read_bytes())
    content[damage] = b"\xff" * len(content[damage])
    (home() / "reviews.sqlite").write_bytes(content)
    with pytest.warns(ToolkitWarning, match="was damaged"):
        assert len(read(result.to_excel(tmp_path / "out.xlsx"))) == 200
    check(result.review("mood", size=40))
    assert result.evaluate("mood").checked == 40
