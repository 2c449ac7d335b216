"""`Result.improve`, against a scripted model that follows a rule only if its prompt states it."""

import json

import pandas as pd
import pytest

import toolkit
from tests.provider import error
from tests.store.test_erasing import holding
from toolkit import Codebook, ToolkitError, ToolkitWarning

RULE = "A parcel that went astray is lost, not late."
SUBJECTS = {"astray": "lost", "delayed": "late", "vanished": "lost"}
BOOK = {"late": "Slow delivery", "lost": "Never arrived"}


def parcels(size=150, extra=""):
    words = [list(SUBJECTS)[number % 3] for number in range(size)]
    texts = [f"zanzibar parcel no. {n} {word}{extra}" for n, word in enumerate(words)]
    return pd.DataFrame({"text": texts, "truth": [SUBJECTS[word] for word in words]})


class Model:
    """Takes "astray" for late, unless the prompt has the rule. It advises as `advice` says."""

    def __init__(self, provider):
        self.provider, provider.script = provider, self
        self.advice = {"guidance": RULE, "examples": ["an invented parcel that went astray"]}
        self.answer = lambda code: {"code": code}
        self.longest = float("inf")

    def __call__(self, request):
        if len(request.prompt) > self.longest:
            return error(400, "maximum context length exceeded")
        if entries := request.data.get("to_improve"):
            return {"codes": [{"code": entry["code"], **self.advice} for entry in entries]}
        text = request.data["text"]
        is_lost = "vanished" in text or ("astray" in text and self.knows(request))
        return self.answer("lost" if is_lost else "late")

    def knows(self, request):
        return RULE in request.prompt

    @property
    def read(self):
        return [r for r in self.provider.requests if "to_improve" in r.data]

    def run(self, table, preset=None, checks=100, **settings):
        model = self.provider.model(prices=(1, 2))
        analysis = toolkit.Analysis(
            preset or Codebook(BOOK), "text", "truth", model=model, **settings
        )
        result = analysis.start(table).result()
        check(result, checks)
        return result


def check(result, size, truth=lambda code: code):
    field = next(iter(result.analysis.preset.expected_json))
    review = result.review(field, size or 1)
    for number in range(size):
        if (item := review.item(number)).checked is None:
            word = next(word for word in SUBJECTS if word in item.cells["text"])
            review.record(number, truth(SUBJECTS[word]))


@pytest.fixture
def model(provider):
    return Model(provider)


@pytest.mark.slow
def test_a_better_prompt_is_kept_and_measured_only_on_checks_that_did_not_shape_it(model, tmp_path):
    table = parcels()
    result = model.run(table)
    estimate, before = result.estimate_improvement(), len(model.provider.requests)
    better = result.improve(max_usd=1)
    assert (better.improved, better.after) == (True, 1) and better.before < 0.8
    assert better.usage.requests == len(model.provider.requests) - before <= estimate.requests
    assert 0 < better.usage.cost_usd < estimate.cost_usd[1]
    assert f"+ guidance: {RULE}" in str(better) and "to 100%" in better._repr_html_()
    assert set(better.changes.query("part == 'example'")["after"]) <= set(table["text"])

    shown = {text for text in table["text"] if text in model.read[0].prompt}
    scored = {r.data.get("text") for r in model.provider.requests[before:]}
    assert len(scored - {None}) == 42 and shown and shown.isdisjoint(scored)
    assert result.improve().usage.requests == 0

    # The book alone carries everything, through a file.
    book = Codebook.read(better.codebook.save(tmp_path / "codes.xlsx"))
    assert book.names == list(BOOK) and book["lost"].definition == BOOK["lost"]
    assert book.preset() == better.analysis.preset
    after = model.run(table, book, checks=0)
    assert after.usage.cache_hits == 42
    assert (after.frame["code"] == table["truth"]).all()
    with pytest.warns(ToolkitWarning, match="70 checks of code shaped or chose this prompt"):
        assert after.evaluate("code").checked == 30
    with pytest.warns(ToolkitWarning, match="70 checked rows shaped or chose"):
        assert after.evaluate("code", checked="truth").checked == 80
    assert result.compare(after, "code").frame.loc["checked"].tolist() == [30, 30]
    assert result.evaluate("code").checked == 100


def test_a_prompt_that_only_knows_its_examples_is_no_better(model):
    model.knows = lambda request: request.data["text"] in request.messages[0]["content"]
    result = model.run(parcels())
    better = result.improve()
    assert not better.improved and better.before == better.after and better.changes.empty
    assert better.analysis is result.analysis
    assert "No new prompt for code was better beyond chance" in str(better)


def test_a_small_gain_is_settled_on_the_checks_that_were_kept_aside(model):
    table = parcels(100)
    result = model.run(table)
    mended = set()

    def knows(request):
        """The rule mends three rows of the first 42 that are scored, and all later ones."""
        scored = {r.data.get("text") for r in model.provider.requests[100:]}
        if RULE in request.prompt and (len(mended) < 3 or len(scored) > 43):
            mended.add(request.data["text"])
        return RULE in request.prompt and request.data["text"] in mended

    model.knows = knows
    better = result.improve()
    assert better.improved and "on 72 checked rows" in str(better)
    assert "check 30 more rows" in str(better)


@pytest.mark.parametrize(
    ("preset", "answer", "truth"),
    [
        (
            Codebook(BOOK).preset(several=True, tone=True),
            lambda code: {"mentions": [{"code": code, "tone": "negative"}]},
            lambda code: [code],
        ),
        (
            toolkit.Preset("Is it lost?", {"lost": {"type": "boolean"}, "why": {"type": "string"}}),
            lambda code: {"lost": code == "lost", "why": "So."},
            lambda code: code == "lost",
        ),
        (
            toolkit.Preset("Row {row_number}", {"kind": {"type": "enum", "values": [*BOOK]}}),
            lambda code: {"kind": code},
            lambda code: code,
        ),
    ],
)
@pytest.mark.slow
def test_any_closed_field_can_be_improved_and_keeps_its_checks(
    model, preset, answer, truth, tmp_path
):
    model.answer, table = answer, parcels(80)
    result = model.run(table, preset, checks=0)
    check(result, 80, truth)
    better = result.improve()
    assert better.improved and (better.codebook is None) == (preset.name != "codebook")
    saved = toolkit.Analysis.load(better.analysis.save(tmp_path / "better.json"))
    after = saved.start(table).result()
    with pytest.warns(ToolkitWarning, match="50 checks of"):
        score = after.evaluate(next(iter(preset.expected_json)))
    assert (score.checked, score.accuracy) == (30, 1)


def test_too_few_checks_cost_nothing_and_say_how_many_are_needed(model):
    result = model.run(parcels(100), checks=55)
    with pytest.raises(ToolkitError, match=r"needs 80 .* has 55. Check 25 more.*size=80"):
        result.improve()
    assert not model.read


def test_picked_corrections_are_learned_from_but_never_scored(model):
    table = parcels(150)
    result = model.run(table, checks=60)
    drawn = {result.review("code", 60).item(number).row_number for number in range(60)}
    picked = [number for number in range(1, 151, 3) if number not in drawn][:20]
    result.correct("code", dict.fromkeys(picked, "lost"))
    before = len(model.provider.requests)
    assert result.improve().improved
    scored = {request.data.get("text") for request in model.provider.requests[before:]} - {None}
    assert scored <= {table["text"][number - 1] for number in drawn}


def test_a_model_that_is_hardly_ever_wrong_is_not_asked(model):
    model.knows = lambda request: True
    result = model.run(parcels(80), checks=80)
    better = result.improve(checked="truth")
    assert "wrong on 0 of the 60" in str(better) and better.usage.requests == 0
    assert result.estimate_improvement().requests == 0


def test_a_spent_budget_stops_it_and_nothing_is_paid_for_twice(model):
    result = model.run(parcels(80), checks=80)
    with pytest.raises(toolkit.RunStopped, match="budget"):
        result.improve(max_usd=0.012)
    assert result.improve().improved
    bodies = [request.content for request in model.provider.requests]
    assert len({json.dumps(json.loads(body)["messages"]) for body in bodies}) == len(bodies)


def test_long_rows_in_a_small_window_are_masked_withheld_and_erased(model):
    model.longest = 6000
    model.advice = {"guidance": f"{RULE} Ask jo@example.org."}
    table = parcels(80, " for jo@example.org in zanzibar" + ", and so on" * 300)
    result = model.run(table, checks=80)
    model.advice["examples"] = ["astray for [email] in zanzibar"]
    better = result.improve()
    assert better.improved
    assert better.codebook["lost"].examples == ("astray for [email] in zanzibar",)
    assert not any("jo@" in request.prompt for request in model.read)
    assert "jo@" not in better.codebook.frame.to_csv()
    with pytest.warns(ToolkitWarning, match="left out"):
        elsewhere = toolkit.Analysis(better.codebook, "truth", model="any")
    assert "astray" not in json.dumps(elsewhere.preset.expected_json)
    assert holding("zanzibar")
    toolkit.store.erase(result.run_id)
    assert holding("zanzibar") == holding("astray") == [] and toolkit.store.size().answers == 0


def test_what_cannot_be_improved_is_refused(model, analysis_of):
    model.provider.script = lambda request: None
    table, flag = parcels(3), {"type": "boolean"}
    cases = [
        (analysis_of({"a": flag, "b": flag}), None, "Say which field to improve: 'a' or 'b'"),
        (analysis_of({"a": flag, "why": {"type": "string"}}), "why", "Only enum and boolean"),
        (analysis_of({"a": flag}, group_by="truth"), None, "single rows"),
        (analysis_of({"a": flag}), None, "Run a larger table first"),
    ]
    for analysis, field, message in cases:
        with pytest.raises(ToolkitError, match=message):
            analysis.start(table).result().improve(field)


@pytest.mark.slow
def test_a_studys_question_is_improved_and_keeps_its_checks(model, tmp_path):
    study, table = toolkit.Study(tmp_path / "study"), parcels(80)
    study.add("q", toolkit.Analysis(Codebook(BOOK), "text", model=model.provider.model()))
    study.run(table, wave="Spring")
    check(study["q"], 80)
    study.add("q", study["q"].improve().analysis)
    study.run(table, wave="Spring")
    with pytest.warns(ToolkitWarning, match="50 checks of code shaped or chose"):
        score = toolkit.Study(tmp_path / "study")["q"].evaluate("code")
    assert (score.checked, score.accuracy) == (30, 1)
