import contextlib
import json

from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from tests.presets.strategies import answered, answers, any_json, fields, schemas, text, values
from toolkit import ToolkitError
from toolkit.presets import Preset, Schema, load_preset

WRAPPINGS = [
    "{}",
    "```json\n{}\n```",
    "<think>Is it {{}}?</think>\n{}",
    "Here:\n```\n{}\n```\nBye.",
]
KEYS = "type values items properties required min max min_length max_items nullable merge".split()  # noqa: SIM905


@given(answered, st.sampled_from(WRAPPINGS), st.booleans(), st.sampled_from([None, 2]))
def test_a_valid_answer_is_read_unchanged(case, wrapping, escaped, indent):
    expected, answer = case
    reply = wrapping.format(json.dumps(answer, ensure_ascii=escaped, indent=indent))
    schema = Schema(expected)
    assert schema.read(reply) == (answer, [], [])
    assert len(schema.flatten(answer)) == len(schema.columns)


@given(answered)
def test_extra_keys_go_and_the_order_is_the_schemas(case):
    expected, answer = case
    checked = Schema(expected).check({"extra": 1} | dict(reversed(answer.items())))
    assert checked == (answer, [], ['Dropped the extra key "extra".'])
    assert list(checked.answer) == list(expected)


@given(answered, st.data())
def test_a_missing_field_is_never_defaulted(case, data):
    expected, answer = case
    name = data.draw(st.sampled_from(list(expected)))
    del answer[name]
    assert Schema(expected).check(answer) == (None, [f"Missing: {name}."], [])


def out_of_bounds(spec, item):
    beyond = {
        "min": lambda low: low - 1,
        "max": lambda high: high + 1,
        "min_length": lambda low: "x" * (low - 1) if low else 0,
        "max_length": lambda high: "x" * (high + 1),
        "min_items": lambda low: [item] * (low - 1) if low else 0,
        "max_items": lambda high: [item] * (high + 1),
        "values": lambda _: "not among the values",
    }
    wrong_type = 0 if spec["type"] == "boolean" else True
    nulls = [] if spec.get("nullable") else [None]
    return [wrong_type, float("nan"), *nulls, *(beyond[k](spec[k]) for k in beyond if k in spec)]


@given(fields(), st.data())
def test_every_constraint_is_enforced_and_names_its_field(spec, data):
    item = data.draw(values(spec["items"])) if "items" in spec else None
    schema = Schema({"поле": spec})
    for value in out_of_bounds(spec, item):
        answer, errors, _ = schema.check({"поле": value})
        assert answer is None
        assert errors[0].startswith("поле must be ")


@given(schemas(), st.data())
def test_any_reply_gives_an_answer_or_errors(expected, data):
    value = {name: data.draw(any_json) for name in expected}
    for reply in (json.dumps(value), data.draw(text)):
        answer, errors, _ = Schema(expected).read(reply)
        assert (answer is None) == bool(errors)


@given(fields(), st.sampled_from(KEYS), any_json)
def test_any_mistake_in_a_schema_is_refused_or_harmless(spec, key, value):
    with contextlib.suppress(ToolkitError):
        schema = Schema({"a": spec | {key: value}})
        Draft202012Validator.check_schema(schema.wire("full"))
        assert '"a"' in schema.describe()


def nodes(schema):
    yield schema
    inside = [*schema.get("anyOf", ()), *schema.get("properties", {}).values()]
    for node in [*inside, schema["items"]] if "items" in schema else inside:
        yield from nodes(node)


@given(schemas(), st.sampled_from(["strict", "basic", "grammar"]))
def test_what_is_sent_keeps_to_the_rules_of_strict_servers(expected, dialect):
    bounds = {"minimum", "maximum", "minItems", "maxItems", "format", "pattern"}
    lengths = {"minLength", "maxLength"}
    barred = {"strict": lengths, "basic": lengths | bounds, "grammar": set()}[dialect]
    for node in nodes(Schema(expected).wire(dialect)):
        assert not barred & node.keys()
        if node.get("type") == "object":
            assert node["required"] == list(node["properties"])
            assert node["additionalProperties"] is False


@given(schemas(depth=0).flatmap(lambda s: st.tuples(st.just(s), answers(s))))
def test_what_is_sent_forbids_no_valid_answer(case):
    expected, answer = case
    for dialect in ("strict", "basic"):
        Draft202012Validator(Schema(expected).wire(dialect)).validate(answer)


@given(schemas(), st.text().filter(str.strip), st.sampled_from(["p.yaml", "p.json"]))
def test_a_saved_preset_comes_back_the_same(tmp_path_factory, expected, prompt, name):
    preset = Preset(prompt, expected, name="mine")
    assert load_preset(preset.save(tmp_path_factory.getbasetemp() / name)) == preset
