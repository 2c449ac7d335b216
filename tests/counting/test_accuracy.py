import numpy as np
import pytest
from statsmodels.stats.inter_rater import cohens_kappa

from toolkit import ToolkitError
from toolkit.counting import Checks, compare, score


def all_of(truth):
    return Checks(dict(enumerate(truth)), range(len(truth)))


def test_single_values_get_accuracy_kappa_and_a_confusion_table(answers):
    truth = ["late"] * 50 + ["rude"] * 30 + ["price"] * 20
    found = score(
        answers(all_of(truth), code=["late"] * 60 + ["rude"] * 25 + ["price"] * 15), "code"
    )
    assert found.low < found.accuracy == 0.85 < found.high
    assert found.kappa == pytest.approx(cohens_kappa(found.confusion.to_numpy()).kappa)
    assert found.confusion.loc["rude", "late"] == 10
    assert found.by_value.loc["rude"].tolist() == pytest.approx([30, 25, 0.8, 2 / 3, 8 / 11])
    assert found.wrong.loc[50].tolist() == ["late", "rude"]


def test_lists_are_scored_by_value_and_their_order_is_free(answers):
    truth = [["late", "rude"], ["late"], [], ["price"]]
    said = [["rude", "late"], ["late", "price"], [], []]
    found = score(answers(all_of(truth), codes=said), "codes")
    assert (found.accuracy, found.f1, found.confusion) == (0.5, 0.75, None)
    assert found.by_value["f1"].tolist() == pytest.approx([1, 1, 0, np.nan], nan_ok=True)
    assert found.wrong["checked"].to_dict() == {1: ["late"], 3: ["price"]}


def test_rows_picked_by_hand_give_no_score(answers):
    with pytest.raises(ToolkitError, match="is checked yet"):
        score(answers(Checks({0: False}), bad=[True]), "bad")


def test_several_runs_are_compared_on_the_rows_that_all_answered(answers):
    checks, status = all_of([True] * 41), ["done"] * 40 + ["error"]
    runs = [answers(checks, bad=np.arange(41) >= wrong, status=status) for wrong in (20, 0, 10)]
    found = compare(runs, "bad")
    assert [each.accuracy for each in found.scores] == [0.5, 1, 0.75]
    assert found.agreement == 0.5
    assert found.verdict.endswith("the second is better, beyond chance.")
    assert found.differences.loc[15].tolist() == [False, True, True, True]
    assert "could be chance" in compare([runs[0], runs[0]], "bad").verdict


def test_lists_lead_with_f1_and_are_compared_on_it(answers):
    checks = all_of([["late", "rude", "price"]] * 40)
    better, worse = (
        answers(checks, codes=[codes] * 39 + [["late", "rude", "price"]])
        for codes in (["late", "rude"], ["late"])
    )
    found = compare([worse, better], "codes")
    assert [each.accuracy for each in found.scores] == [0.025, 0.025]
    assert found.scores[1].summary().startswith("F1 0.81 (95% interval")
    assert found.verdict.endswith("the second 0.81: the second is better, beyond chance.")
    assert "could be chance" in compare([better, better], "codes").verdict


def test_the_interval_of_f1_covers_the_true_one(answers):
    random, codes = np.random.default_rng(0), np.array(["late", "rude", "price"])
    covered = 0
    for _ in range(40):
        true = random.random((40, 3)) < 0.4
        given = random.random((40, 3)) < np.where(true, 0.7, 0.2)  # precision and recall of 0.7
        truth, said = ([codes[row].tolist() for row in table] for table in (true, given))
        found = score(answers(all_of(truth), codes=said), "codes")
        covered += found.f1_low < 0.7 < found.f1_high < found.f1_low + 0.3
    assert covered >= 36


def test_a_check_is_not_scored_on_a_code_that_it_never_judged(answers):
    said = [["late", "price"]] * 10
    checks = Checks(dict.fromkeys(range(10), ("rude", "price")), range(10))
    assert score(answers(checks, codes=said), "codes").f1 == 0.5
    checks = Checks(checks.values, checks.drawn, unjudged={"price": range(10)})
    assert score(answers(checks, codes=said), "codes").f1 == 0
