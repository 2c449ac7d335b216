import pandas as pd
import pytest

import toolkit

LATE = "My parcel arrived two weeks late and the box was completely crushed on one side"
KIND = "The courier was polite but the manager was rude"
RUDE = "The courier was rude but the manager was polite"


def variations(text, count, start=0):
    """Texts that differ only in their spaces and full stops."""
    numbers = range(start, start + count)
    return pd.DataFrame({"text": [f"{text}{'.' * (n % 2)}{' ' * (n // 2)}" for n in numbers]})


@pytest.fixture
def reusing(analysis_of, provider):
    provider.script = lambda r: {"mood": "good" if "courier was polite" in r.prompt else "bad"}

    def make(prompt="Judge the courier.", **settings):
        return analysis_of(prompt=prompt, semantic_cache=toolkit.SemanticCache(**settings))

    return make


def test_reuses_are_marked_audited_and_kept_out_of_the_exact_cache(reusing, provider):
    result = reusing().run(variations(LATE, 100))
    assert result.answered_by == {"similar row": 69, "model": 31}
    assert "30 of 30 audited rows had the answer of their similar row" in repr(result)
    assert len(provider.requests) == toolkit.store.size().answers == 31
    reused = result.frame["answered_by"] == "similar row"
    assert (result.frame["similarity"][reused] >= 0.95).all()
    assert result.frame["similarity"][~reused].isna().all()
    again = reusing().run(variations(LATE, 100))
    assert again.usage.requests == 0
    assert "took the answer of a similar row" in repr(again)
    pd.testing.assert_frame_equal(again.frame, result.frame)


def test_rows_that_only_look_alike_are_asked_after_all(reusing):
    table = pd.concat([variations(KIND, 40), variations(RUDE, 40)])
    with pytest.warns(toolkit.ToolkitWarning, match="no answer was reused"):
        result = reusing().run(table)
    assert result.frame["mood"].tolist() == ["good"] * 40 + ["bad"] * 40
    assert result.answered_by == {"model": 80}


def test_shares_are_corrected_by_the_audit_and_stay_so(reusing):
    table = pd.concat([variations(KIND, 255), variations(RUDE, 45)], ignore_index=True)
    analysis = reusing(agreement=0.6, audit=0.4)
    result = analysis.run(table)
    assert result.answered_by["similar row"] > 150
    uncorrected, good = (result.frame["mood"] == "good").mean(), result.shares("mood").loc["good"]
    assert good["low"] < 0.85 < good["high"]
    assert abs(good["share"] - 0.85) < abs(uncorrected - 0.85) / 2
    for again in (analysis.run(table), toolkit.open_run(result.run_id)):
        pd.testing.assert_frame_equal(again.shares("mood"), result.shares("mood"))


def test_an_answer_carries_over_only_under_the_same_question(reusing):
    reusing(audit=0).run(variations(LATE, 1))
    assert reusing(audit=0).run(variations(LATE, 1, 1)).answered_by == {"similar row": 1}
    assert reusing("Judge the box.", audit=0).run(variations(LATE, 1, 2)).usage.requests == 1
    assert reusing(audit=0).run(variations(KIND, 1)).usage.requests == 1


def test_the_oldest_rows_are_forgotten_at_the_cap(reusing):
    analysis = reusing(audit=0, max_entries=1)
    for text in (LATE, KIND):
        analysis.run(variations(text, 1))
    assert analysis.run(variations(KIND, 1, 1)).usage.requests == 0
    assert analysis.run(variations(LATE, 1, 1)).usage.requests == 1


def test_a_source_that_is_gone_is_not_reused(reusing):
    reusing(audit=0).run(variations(LATE, 5))
    toolkit.store.user_store().answers().drop_oldest(1000)
    assert reusing(audit=0).run(variations(LATE, 4, 1)).usage.requests == 1
