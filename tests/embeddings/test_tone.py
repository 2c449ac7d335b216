"""The shipped tone heads, on sentences that they were not trained on, and learning from checks."""

import asyncio

import numpy as np
import pytest

from toolkit.themes.tone import TONES, CheckedTone, ToneModel
from toolkit.themes.tone_cues import cues_in


def tones_of(model, passages, *, both=True):
    """Every passage is about the one code."""
    scores, chosen = np.ones((len(passages.texts), 1)), np.ones((len(passages.wholes), 1), bool)
    rows = model.mentions(passages, scores, chosen, both=both)
    return [[(mention.tone, passages.quotes[mention.passage]) for mention in row] for row in rows]


@pytest.mark.parametrize(
    "texts",
    [
        ["The zip broke and nobody helped", "We visited on a Thursday", "What a wonderful guide"],
        [
            "Die Suppe war kalt und teuer",
            "Llegamos el jueves por la tarde",
            "素晴らしいホテルでした",
        ],
    ],
)
def test_complaints_statements_and_praise_are_told_apart(texts, space_of):
    space = space_of(texts)
    model = ToneModel(space.embedder.name)
    assert [row[0][0] for row in tones_of(model, space.sample)] == [*TONES]
    assert model.row_scores(space.sample, TONES).argmax(axis=1).tolist() == [0, 1, 2]


def test_one_row_can_praise_and_fault_a_code(space_of):
    passages = space_of(["The starter was wonderful but the steak was awful"]).sample
    assert sorted(*tones_of(ToneModel("minilm"), passages)) == [
        ("negative", "the steak was awful"),
        ("positive", "The starter was wonderful"),
    ]
    assert len(*tones_of(ToneModel("minilm"), passages, both=False)) == 1
    assert tones_of(ToneModel("minilm", [*TONES, "Mixed"]), passages)[0][0][0] == "Mixed"


def test_only_the_tones_on_offer_are_given(space_of):
    passages = space_of(["We visited on a Thursday"]).sample
    assert tones_of(ToneModel("minilm", ["Positive", "Negative"]), passages)[0][0][0].istitle()


def test_checks_teach_other_rows_and_never_their_own(space_of):
    """In a survey on a horror film, being frightened is praise."""
    ways = [
        "terrified",
        "scared",
        "frightened",
        "horrified",
        "petrified",
        "spooked",
        "shaken",
        "sleepless",
    ]
    space = space_of([f"{who} left {way}" for way in ways for who in ("I", "We", "It had us")])
    new = asyncio.run(space.read(["My friends left terrified"]))
    scores, rows = np.ones((24, 1)), range(24)
    assert tones_of(ToneModel("minilm"), new)[0][0][0] == "negative"
    checks = [CheckedTone(row, 0, "positive") for row in rows]
    model = ToneModel("minilm").fit(space.sample, scores, checks)
    assert tones_of(model, new)[0][0][0] == "positive"

    flipped = ToneModel("minilm").fit(
        space.sample, scores, [CheckedTone(0, 0, "negative"), *checks[1:]]
    )
    before, after = (one.row_scores(space.sample, TONES) for one in (model, flipped))
    assert before[0] == pytest.approx(after[0])
    assert before[1:] != pytest.approx(after[1:])


@pytest.mark.parametrize(
    ("text", "tone"),
    [
        ("The guide could not have been more patient", "positive"),
        ("The guide was not very patient", "negative"),
        ("The changing rooms were big", "positive"),
        ("The changing rooms were small", "negative"),
        ("The cabin was not only cramped, it was noisy", "negative"),
    ],
)
def test_english_words_decide_where_the_vectors_are_alike(text, tone, space_of):
    model = ToneModel("minilm", ["positive", "negative"])
    assert tones_of(model, space_of([text]).sample) == [[(tone, text)]]


def test_a_negation_reaches_three_words_and_stops_at_punctuation():
    first, second = cues_in(["Wasn’t very clean or quiet", "No, clean"])
    assert {"NOT clean", "quiet", "veri clean"} <= first.keys()
    assert "clean" in second
    assert sum(value**2 for value in first.values()) == pytest.approx(1)
