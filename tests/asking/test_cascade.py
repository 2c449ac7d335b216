import random
import time

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import toolkit
from benchmarks.cascade import cascade, simulate
from tests.provider import Reply, completion

RUSSIAN = {
    "good": ["Отличный магазин", "Всё понравилось", "Спасибо, прекрасный товар"],
    "bad": ["Ужасная доставка", "Чайник сломался", "Нагрубили на кассе"],
}


@pytest.fixture
def russian(provider):
    choose = random.Random(0).choice
    moods = [choose([*RUSSIAN]) for _ in range(600)]
    texts = [f"{choose(RUSSIAN[mood])}, заказ {number}" for number, mood in enumerate(moods)]
    mood_of = dict(zip(texts, moods, strict=True))
    provider.script = lambda request: {"mood": mood_of[request.data["text"]]}
    return pd.DataFrame({"text": texts, "truth": moods})


def test_russian_rows_are_mostly_answered_by_the_classifier(analysis_of, russian, provider):
    result = analysis_of(cascade=toolkit.Cascade()).run(russian)
    assert result.frame["mood"].tolist() == russian["truth"].tolist()
    assert result.answered_by["model"] == len(provider.requests) == toolkit.store.size().answers
    assert result.answered_by["classifier"] > 350


def test_a_rerun_is_free_and_identical_in_any_order(analysis_of, russian):
    analysis = analysis_of(cascade=toolkit.Cascade())
    first, again = analysis.run(russian), analysis.run(russian[::-1])
    assert again.usage.requests == 0
    pd.testing.assert_frame_equal(again.frame.sort_index(), first.frame)


def test_sampling_depends_on_neither_the_cache_nor_arrival(analysis_of, russian, provider):
    analysis, script = analysis_of(cascade=toolkit.Cascade()), provider.script
    first = analysis.run(russian, cache=False)
    analysis_of().run(russian[:200])
    provider.script = lambda request: time.sleep(random.random() / 200) or script(request)
    pd.testing.assert_frame_equal(analysis.run(russian).frame, first.frame)


def test_where_nothing_can_be_certified_every_row_is_asked(analysis_of, russian, provider):
    provider.script = lambda request: None
    result = analysis_of(cascade=toolkit.Cascade()).run(russian[:300])
    assert result.answered_by == {"model": 300}
    assert "No classifier passed the audit" in repr(result)


def test_a_stopped_cascade_guesses_nothing_and_goes_on(analysis_of, russian, provider):
    job = analysis_of(cascade=toolkit.Cascade()).start(russian, max_usd=0.005)
    stopped = job.wait()
    assert (set(stopped.answered_by), stopped.counts["pending"] > 500) == ({"model"}, True)
    job.retry(max_usd=1)
    assert job.result().answered_by["model"] == len(provider.requests) < 250


def test_refused_rows_keep_their_error(analysis_of, russian, provider):
    script, refusal = provider.script, completion(None, refusal="No.")
    provider.script = lambda r: refusal if r.data["text"].endswith("77") else script(r)
    frame = analysis_of(cascade=toolkit.Cascade()).start(russian).wait().frame
    asked = {request.data["text"] for request in provider.requests}
    refused = [text in asked and text.endswith("77") for text in russian["text"]]
    assert (frame["status"] == "error").tolist() == refused


@pytest.mark.parametrize("flipped", [0.06, 0.5])
@pytest.mark.long
def test_the_guarantee_fails_no_more_often_than_promised(flipped):
    generator = np.random.default_rng(0)
    labels = generator.random(500) < 0.5
    vectors = (generator.normal(size=(500, 8)) + 3 * labels[:, None]).astype(np.float32)
    labels = list(labels ^ (generator.random(500) < flipped))
    with threadpool_limits(1):  # on a busy machine, BLAS's threads wait for each other
        assert sum(simulate(vectors, labels, seed)[1] < 0.95 for seed in range(40)) <= 2


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_value_is_kept(seed):
    generator = np.random.default_rng(seed)
    labels = generator.permutation([0] * 2475 + [1] * 2475 + [2] * 50)
    vectors = generator.normal(size=(3, 24))[labels] + generator.normal(size=(5000, 24)) * 0.7
    with threadpool_limits(1):
        asked, final = cascade(vectors.astype(np.float32), labels.tolist(), seed)
    assert asked < 0.15
    assert (np.array(final)[labels == 2] == 2).sum() >= 45


def test_lists_are_answered_and_the_audit_is_kept(analysis_of, provider):
    choose, words = random.Random(0).sample, {"late": "slow delivery", "dear": "high price"}
    codes = [sorted(choose([*words], number % 3), reverse=True) for number in range(600)]
    texts = [f"{' and '.join(map(words.get, some))} #{n}" for n, some in enumerate(codes)]
    provider.script = lambda r: {"codes": codes[texts.index(r.data["text"])]}
    fields = {"codes": {"type": "array", "items": {"type": "enum", "values": [*words]}}}
    analysis = analysis_of(fields, cascade=toolkit.Cascade(embeddings="ngrams"))
    result = analysis.run(pd.DataFrame({"text": texts}))
    assert result.frame["codes"].tolist() == codes
    assert result.answered_by["classifier"] > 350


@pytest.mark.parametrize("shortcut", ["cascade", "semantic_cache"])
def test_a_text_counts_in_its_own_column(analysis_of, provider, shortcut):
    pairs = [("the low price", "the staff"), ("the staff", "the low price")] * 150
    table = pd.DataFrame(pairs, columns=["liked", "disliked"]).map(lambda text: f"{text} here")
    table["liked"] += [" " * (n % 17) + "." * (n % 2) + "\n" * (n // 34) for n in range(300)]
    provider.script = lambda r: {"mood": "good" if "price" in r.data["liked"] else "bad"}
    kinds = {"cascade": toolkit.Cascade(), "semantic_cache": toolkit.SemanticCache(audit=0)}
    result = analysis_of(columns=["liked", "disliked"], **{shortcut: kinds[shortcut]}).run(table)
    assert result.frame["mood"].tolist() == ["good", "bad"] * 150
    assert result.answered_by["model"] < 200


@pytest.mark.long
def test_minilm_saves_calls_on_public_reviews(analysis_of, provider, shared):
    table = pd.read_csv(shared / "data/uci_sentiment.csv").query("source == 'yelp'")
    mood_of = dict(zip(table["text"], table["label"] == "positive", strict=True))
    provider.script = lambda request: {"pleased": mood_of[request.data["text"]]}
    result = analysis_of({"pleased": {"type": "boolean"}}, cascade=toolkit.Cascade()).run(table)
    assert (result.frame["pleased"] == (table["label"] == "positive")).mean() >= 0.95
    assert result.answered_by["classifier"] > 300


def test_an_endpoints_embeddings_are_paid_for_once(analysis_of, russian, provider):
    embedded = []

    def embeddings(request):
        assert request.body["encoding_format"] == "float"
        embedded.extend(texts := request.body["input"])
        vectors = [[1, text.startswith(tuple(RUSSIAN["good"])), len(text) / 99] for text in texts]
        return Reply({"data": [{"index": n, "embedding": v} for n, v in enumerate(vectors)][::-1]})

    provider.routes["/v1/embeddings"] = embeddings
    analysis = analysis_of(cascade=toolkit.Cascade(embeddings="embedder"))
    for _ in range(2):
        assert analysis.run(russian).answered_by["classifier"] > 350
    assert sorted(embedded) == sorted(russian["text"])


def test_it_is_saved_with_the_analysis(analysis_of, tmp_path):
    analysis = analysis_of(cascade=toolkit.Cascade(agreement=0.9))
    assert toolkit.Analysis.load(analysis.save(tmp_path / "a.json")).cascade == analysis.cascade


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fields": {"summary": {"type": "string"}}}, "'summary' is of type string"),
        ({"group_by": "shop"}, "single rows"),
        ({"semantic_cache": toolkit.SemanticCache()}, "cannot be combined"),
    ],
)
def test_what_it_cannot_certify_is_refused(analysis_of, settings, message):
    with pytest.raises(toolkit.ToolkitError, match=message):
        analysis_of(cascade=toolkit.Cascade(), **settings)
