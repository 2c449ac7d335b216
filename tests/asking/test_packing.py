import json
import math
import random
import zlib
from collections import Counter

import pandas as pd
import pytest

import toolkit
from tests.provider import completion, error
from toolkit.asking.audit import BettingTest, Rates

MOODS = ["good", "bad", "mixed"]


def mood_of(text):
    return MOODS[zlib.crc32(text.encode()) % 3]


def wrong_mood(text):
    return MOODS[MOODS.index(mood_of(text)) - 1]


def answering(
    in_pack=lambda id, text: mood_of(text), alone=mood_of, tamper=lambda answers: answers
):
    def script(request):
        if isinstance(request.data, dict):
            return {"mood": alone(request.data["text"])}
        answers = [
            {"id": entry["id"], "answer": {"mood": in_pack(entry["id"], entry["row"]["text"])}}
            for entry in request.data
        ]
        return {"answers": tamper(answers[::-1])}

    return script


def sizes(provider):
    return Counter(len(r.data) if isinstance(r.data, list) else 1 for r in provider.requests)


def agreement(result, table):
    return (result.frame["mood"] == table["text"].map(mood_of)).mean()


@pytest.fixture
def packing(analysis_of, provider):
    provider.script = answering()
    return lambda **settings: analysis_of(pack=toolkit.Packing(**settings))


def test_rows_are_packed_mixed_joined_by_id_and_audited(packing, provider, rows):
    estimate, result = packing().estimate(rows(1000)), packing().run(rows(1000))
    assert agreement(result, rows(1000)) == 1
    assert result.answered_by["model"] == sizes(provider)[1] <= 80
    assert estimate.requests == pytest.approx(len(provider.requests), rel=0.15)
    assert len(provider.requests) <= 132
    first = provider.requests[0].data
    assert [entry["id"] for entry in first] == list(range(1, 21))
    numbers = [int(entry["row"]["text"].split()[1]) for entry in first]
    assert max(numbers) - min(numbers) > 500
    assert "Packs of 20 passed" in result.about.notes[0]


def test_a_sorted_or_grown_table_repays_nothing(packing, provider, rows):
    first = packing().run(rows(400))
    assert packing().estimate(rows(400)).requests == 0
    again = packing().run(rows(400)[::-1])
    assert again.usage.requests == 0
    pd.testing.assert_frame_equal(again.frame.sort_index(), first.frame)
    provider.requests.clear()
    assert agreement(packing().run(rows(800)), rows(800)) == 1
    asked = " ".join(json.dumps(request.data) for request in provider.requests)
    assert not any(f'"row {number}"' in asked for number in range(400))


def test_a_packed_answer_never_passes_for_one_asked_alone(packing, analysis_of, rows):
    packed = packing().run(rows(200)).answered_by["pack"]
    assert analysis_of().run(rows(200)).usage.requests == packed > 100


def test_packs_shrink_until_they_hold(packing, provider, rows):
    provider.script = answering(lambda id, text: wrong_mood(text) if id >= 7 else mood_of(text))
    result = packing().run(rows(600))
    assert agreement(result, rows(600)) == 1
    verdicts = [note.split(" the audit")[0] for note in result.about.notes[:3]]
    assert verdicts == ["Packs of 20 failed", "Packs of 10 failed", "Packs of 5 passed"]
    assert len(provider.requests) < 330
    assert packing().run(rows(600)).usage.requests == 0


@pytest.mark.parametrize("broken", [{"in_pack": lambda _, text: wrong_mood(text)}, {"tamper": str}])
def test_where_no_pack_holds_every_row_is_asked_alone(packing, provider, rows, broken):
    provider.script = answering(**broken)
    result = packing().run(rows(200))
    assert (agreement(result, rows(200)), result.answered_by) == (1, {"model": 200})


def test_a_model_that_disagrees_with_itself_is_allowed_for(packing, provider, rows):
    chance = random.Random(0).random

    def wavering(text):
        return wrong_mood(text) if chance() < 0.05 else mood_of(text)

    provider.script = answering(lambda _, text: wavering(text), wavering)
    analysis = packing(agreement=0.9)
    analysis.model = provider.model(concurrency=1)
    result = analysis.run(rows(1500))
    assert result.answered_by["pack"] > 1100
    assert "disagreement with itself" in result.about.notes[0]


@pytest.mark.parametrize("offsets", [0, 0.08])
def test_the_audit_passes_too_many_misses_no_more_often_than_promised(offsets):
    def passes(chance):
        test, rates = BettingTest(0.95), Rates(0.01 + offsets, 0.05, offsets)
        for _ in range(400):
            draw = chance()
            test.bet((draw < 0.05 + offsets) - (draw > 1 - offsets), rates)
            if test.passed:
                return True
        return False

    assert sum(passes(random.Random(seed).random) for seed in range(400)) <= 20 + 2 * math.sqrt(19)


def test_a_model_that_leaves_a_row_out_of_each_pack_still_saves(packing, provider, rows):
    provider.script = answering(tamper=lambda answers: answers[1:])
    result = packing().run(rows(1000))
    assert agreement(result, rows(1000)) == 1
    assert "Packs of 20 passed" in result.about.notes[0]
    assert len(provider.requests) <= 150
    assert packing().run(rows(1000)).usage.requests == 0


def test_packs_shrink_if_the_model_leaves_most_rows_out(packing, provider, rows):
    provider.script = answering(tamper=lambda answers: answers[:6])
    result = packing().run(rows(600))
    assert agreement(result, rows(600)) == 1
    assert "left most of their rows out" in result.about.notes[0]
    assert "Packs of 10 passed" in result.about.notes[1]


def test_missing_doubled_and_invalid_answers_are_asked_again(analysis_of, provider, rows):
    def script(request):
        if isinstance(request.data, dict):
            return {"echo": request.data["text"]}
        answers = [{"id": e["id"], "answer": {"echo": e["row"]["text"]}} for e in request.data]
        if len(answers) == 20:
            answers[2]["id"], answers[3]["answer"] = 2, {"echo": None}
            answers[0] = {"id": 99, "answer": {"echo": "stray"}}
        return {"answers": answers}

    provider.script = script
    result = analysis_of({"echo": {"type": "string"}}, pack=toolkit.Packing()).run(rows(40))
    assert result.frame["echo"].equals(rows(40)["text"])
    assert sizes(provider) == {20: 2, 8: 1}
    assert "without an audit" in result.about.notes[0]


@pytest.mark.parametrize(
    "refusal",
    [
        completion('{"answers": [', finish="length"),
        completion(None, refusal="No."),
        error(400, "This model's maximum context length is 99", code="context_length_exceeded"),
    ],
)
def test_a_pack_that_fails_is_split_down_to_the_row_at_fault(packing, provider, rows, refusal):
    script = provider.script
    provider.script = lambda r: refusal if '"row 7"' in r.prompt else script(r)
    frame = packing().start(rows(200)).wait().frame
    assert frame.index[frame["status"] != "done"].tolist() == [7]


def test_long_rows_make_smaller_packs(packing, provider, rows):
    table = rows(150).assign(text=lambda table: table["text"] + " word" * 600)
    assert agreement(packing().run(table), table) == 1
    assert 3 <= max(sizes(provider)) <= 6


def test_rows_too_long_to_pack_are_asked_once_and_not_said_to_differ(packing, provider, rows):
    table = rows(150).assign(text=lambda table: table["text"] + " word" * 1800)
    (note,) = packing().run(table).about.notes
    assert "150 new rows were asked alone" in note
    assert len(provider.requests) <= 152  # two are the client's probes of long prompts


def test_a_budget_stop_shows_no_unaudited_answer_and_goes_on(packing, provider, rows):
    job = packing().start(rows(600), max_usd=0.02)
    assert "pack" not in job.wait().answered_by
    assert 0 < job.progress.usage.cost_usd <= 0.02
    job.retry(max_usd=1)
    assert agreement(job.result(), rows(600)) == 1
    assert len(provider.requests) < 160


def test_after_a_stop_no_rejected_size_is_paid_for_again(packing, provider, rows):
    provider.script = answering(lambda id, text: (mood_of if id <= 10 else wrong_mood)(text))
    with pytest.raises(toolkit.RunStopped) as stop:
        packing().run(rows(600), max_usd=0.025)
    assert [note[:18] for note in stop.value.result.about.notes] == ["Packs of 20 failed"]
    provider.requests.clear()
    assert agreement(packing().run(rows(600)), rows(600)) == 1
    assert max(sizes(provider)) == 10


@pytest.mark.parametrize("by_retry", [False, True])
def test_an_audit_that_is_stopped_again_and_again_draws_no_more_rows(
    packing, provider, rows, by_retry
):
    whole = packing().run(rows(600), cache=False)
    job, budget = packing().start(rows(600), max_usd=0.012), 0.012
    while job.wait().about.stopped:
        if by_retry:
            job.retry(max_usd=(budget := budget + 0.012))
        else:
            job = packing().start(rows(600), max_usd=0.012)
    assert job.result().answered_by == whole.answered_by
    assert job.result().about.notes == whole.about.notes


def test_few_rows_are_asked_alone(packing, rows):
    assert packing().run(rows(10)).answered_by == {"model": 10}


def test_the_estimate_says_what_packing_and_a_sample_buy(analysis_of, rows):
    analysis = analysis_of(prompt="Judge the review with care. " * 40)
    assert "Packing rows would save" in repr(analysis.estimate(rows(2000)))
    assert "Packing" not in repr(analysis.estimate(rows(20)))
    assert analysis.estimate(rows(10_000), sample=400).margin == pytest.approx(0.048, abs=0.001)


def test_it_is_saved_only_where_it_is_used(packing, analysis_of, tmp_path):
    assert toolkit.Analysis.load(packing(rows=8).save(tmp_path / "a.json")).pack.rows == 8
    assert "pack" not in analysis_of().to_dict()
