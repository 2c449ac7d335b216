import pytest

from toolkit import ToolkitError
from toolkit.files import bundled
from toolkit.presets import Preset, Prompt, list_presets, load_preset

MINIMAL = "prompt: Judge.\nexpected_json:\n  a: {type: string}\n"
SHIPPED = sorted(path.stem for path in bundled("presets").glob("*.yaml"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "presets").mkdir()
    return tmp_path / "presets"


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_preset_is_explained_and_cacheable(name):
    preset = load_preset(name)
    assert preset.name == name
    assert preset.description
    assert list_presets()[name].read_text(encoding="utf-8").startswith("# ")
    assert preset.for_groups == name.startswith(("group_", "fraud_by_store"))
    assert Prompt(preset).messages("{}")[1]["content"] == "<data>{}</data>"


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("sentiment", "sentiment_label negativity_score summary"),
        ("sentiment_only", "sentiment_label"),
        ("feedback_topics", "category sentiment_label summary"),
        ("support_triage", "request topic priority escalate"),
        ("survey_coding", "main_code other_codes tone quote"),
        (
            "extract_details",
            "order_number purchase_date products amount.value amount.currency request",
        ),
        ("group_summary", "themes overall_sentiment suggested_action quotes"),
        ("fraud_review", "category violation_type confidence description"),
        ("fraud_review_ru", "категория тип_нарушения уверенность описание"),
        ("fraud_by_store", "explicit_cases schemes risk_level description"),
        ("fraud_by_store_ru", "явных_случаев схемы уровень_риска описание"),
    ],
)
def test_the_columns_that_users_rely_on(name, columns):
    assert list(load_preset(name).schema.columns) == columns.split()


@pytest.mark.parametrize("language", ["", "_ru"])
def test_the_fraud_presets_define_the_same_schemes(language):
    review, store = (load_preset(name + language) for name in ("fraud_review", "fraud_by_store"))
    _, violation, *_ = review.expected_json.values()
    cases, schemes, *_ = store.expected_json.values()
    assert cases["merge"] == "sum"
    assert violation["values"][1:] == schemes["items"]["values"]
    for scheme in schemes["items"]["values"]:
        assert f"- {scheme}: " in review.prompt
        assert f"- {scheme}: " in store.prompt


def test_a_users_preset_joins_or_replaces_the_shipped_ones(folder):
    for name in ("sentiment.yml", "mine.yaml", ".hidden.yaml", "notes.txt"):
        (folder / name).write_text(MINIMAL, encoding="utf-8")
    assert set(list_presets()) == {*SHIPPED, "mine"}
    assert load_preset("sentiment").prompt == "Judge."
    assert load_preset("mine") == load_preset("presets/mine.yaml")


def test_yaml_is_read_as_people_type_it(folder):
    text = (
        "prompt: |\n  Judge.\n\n  {row_json}\nexpected_json:\n"
        "  on: {type: enum, values: [yes, no, 007, 10:30, 2024-01-01, 5]}\n"
        "  доля: {type: number, min: .5}\n"
    )
    (folder / "mine.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    preset = load_preset("mine")
    assert preset.prompt == "Judge.\n\n{row_json}\n"
    assert preset.expected_json["on"]["values"] == ["yes", "no", "007", "10:30", "2024-01-01", 5]
    assert preset.expected_json["доля"]["min"] == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINIMAL + "  a: {type: date}", "line 4.*'a' is given twice"),
        (MINIMAL + "promt: x", "Did you mean 'prompt'"),
        (MINIMAL + "format: 2", "Upgrade Rowsight"),
        (MINIMAL + "for_groups: maybe", "for_groups.* boolean"),
        (MINIMAL.replace("string", "text"), "Field 'a'"),
        (MINIMAL.replace("Judge.", "{row_json}"), "prompt.* string"),
        (MINIMAL.replace("Judge.", "' '"), "prompt' is empty"),
        ("prompt: Judge.", "'expected_json' is missing"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_named_with_its_fault(folder, text, message):
    (folder / "mine.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(ToolkitError, match=f"mine.yaml.*{message}"):
        load_preset("mine")


@pytest.mark.parametrize(
    ("preset", "message"),
    [("sentimnt", "Did you mean 'sentiment'"), ("gone.yaml", "Cannot read"), (None, "is a name")],
)
def test_a_preset_that_is_not_there(preset, message):
    with pytest.raises(ToolkitError, match=message):
        load_preset(preset)


def test_a_saved_preset_is_easy_to_edit_and_found_by_name(folder):
    values = ["1.0e5", "-.5", "no", "null", "a\x85b"]
    preset = Preset("Оцени.\n\n{row_json}", {"a": {"type": "enum", "values": values}})
    text = preset.save(folder / "mine.yaml").read_text(encoding="utf-8")
    assert text.startswith("format: 1\n")
    assert "  Оцени.\n\n  {row_json}\n" in text
    assert load_preset("mine").expected_json == preset.expected_json
    with pytest.raises(ToolkitError, match="End the name in"):
        preset.save(folder / "mine")


def test_a_preset_keeps_its_own_copy_of_the_fields():
    fields = {"a": {"type": "string"}}
    preset = Preset("Judge.", fields)
    fields["a"]["type"] = "date"
    assert Preset.from_dict(preset.to_dict()).expected_json == {"a": {"type": "string"}}


def test_a_copy_keeps_its_description_and_language_under_its_own_name(folder):
    preset = Preset("Judge.", {"a": {"type": "string"}}, "old", "For us.", language="German")
    preset.save(folder / "new.yaml")
    copy = load_preset("new")
    assert (copy.name, copy.description, copy.language) == ("new", "For us.", "German")
    assert "in German" in Prompt(copy).template
    assert "German" not in Prompt(copy, "French").template
    assert "language" not in load_preset("sentiment").to_dict()


def test_a_column_in_braces_gets_advice():
    preset = Preset("Judge {{ Text }} as {mood}. {row_json}", {"a": {"type": "string"}})
    assert "Write {row_json}" in preset.prompt_advice()
    assert 'column "Text"' in preset.prompt_advice()
    assert not any(load_preset(name).prompt_advice() for name in SHIPPED)
    assert not Preset('Like {"a": "x"}: {row_number}', preset.expected_json).prompt_advice()
