"""A table's passages: what is embedded, and by which encoder."""

import pandas as pd
import pytest

import toolkit
from toolkit.embeddings import MINILM, MULTILINGUAL

ENGLISH = [f"The parcel with order {n} came very late" for n in range(49)]
GERMAN = "Die Mitarbeiter waren leider überhaupt nicht freundlich"


def test_a_minority_language_gets_the_multilingual_encoder(space_of):
    assert space_of([*ENGLISH[:4], GERMAN]).embedder.name == MULTILINGUAL


def test_a_stray_foreign_row_is_warned_of(space_of):
    with pytest.warns(toolkit.ToolkitWarning, match="About 2% of the rows are not in English"):
        assert space_of([*ENGLISH, GERMAN]).embedder.name == MINILM


def test_a_row_of_masks_is_like_nothing(space_of):
    sample = space_of(["XXXX XXXX", "<p><br></p>", "Late"]).sample
    assert sample.vectors.any(axis=1).tolist() == [False, False, True]


def test_the_user_is_told_of_a_template(space_of):
    rows = [f"Acme values you. {word}" for word in ("Late", "Rude", "Cheap", "Fast", "Broken")]
    with pytest.warns(toolkit.ToolkitWarning, match="acme values you"):
        assert space_of(rows).sample.texts == ["Late", "Rude", "Cheap", "Fast", "Broken"]


def test_the_matcher_codes_and_quotes_the_message_and_not_its_wrapping():
    earlier = "On 3 May at 10:15, Shop wrote:<br>Your parcel is out for delivery."
    cell = f"<p>Hello,</p><p>The price is <b>far</b> too high.</p><p>{earlier}</p>"
    preset = toolkit.Codebook(["delivery", "price"]).preset(several=True, quotes=True)
    table = pd.DataFrame({"text": [cell, "The delivery was late"]})
    frame = toolkit.Analysis(preset, "text", model="local:match").run(table).frame
    assert frame["mentions"][0] == [{"code": "price", "quote": "The price is <b>far</b> too high."}]
