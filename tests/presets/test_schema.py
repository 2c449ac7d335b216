import pickle

import pytest

from toolkit import ToolkitError
from toolkit.presets import Schema

TEXT = {"type": "string"}
COUNT = {"type": "integer", "merge": "sum"}


def record(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("string", "one type"),
        ({"type": ["string", "null"]}, "one type"),
        ({"type": "strng"}, "Did you mean 'string'"),
        ({"type": "string", "maxLength": 3}, "Did you mean 'max_length'"),
        ({"type": "string", "min": 3}, "Unknown string key 'min'"),
        ({"type": "string", "nullable": "yes"}, "valid boolean"),
        ({"type": "number", "min": 2, "max": 1}, r"min \(2\) is above max \(1\)"),
        ({"type": "number", "max": float("nan")}, "finite number"),
        ({"type": "integer", "min": 0.2, "max": 0.8}, "No whole number"),
        ({"type": "enum"}, "needs 'values'"),
        ({"type": "enum", "values": []}, "needs 'values'"),
        ({"type": "enum", "values": "a, b"}, "'values' should be a valid list"),
        ({"type": "enum", "values": [True]}, "Put it in quotes"),
        ({"type": "enum", "values": [1, "1"]}, "listed twice"),
        ({"type": "array", "items": COUNT}, "cannot be summed"),
        (record(), "needs 'properties'"),
        (record(a=TEXT) | {"required": ["b"]}, "Unknown required property 'b'"),
        (record(inner={"type": "text"}), r"\.inner'.*Unknown type"),
    ],
)
def test_a_bad_field_is_named(spec, message):
    with pytest.raises(ToolkitError, match=f"Field 'score.*{message}"):
        Schema({"score": spec})


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        ({}, "must map field names"),
        (["a"], "must map field names"),
        ({2024: TEXT}, "must be text"),
        ({"a.b": TEXT, "a": record(b=TEXT)}, "become the column 'a.b'"),
    ],
)
def test_a_bad_schema_is_refused(expected, message):
    with pytest.raises(ToolkitError, match=message):
        Schema(expected)


def test_an_endless_or_enormous_schema_is_refused():
    endless = {"type": "array"}
    endless["items"] = endless
    with pytest.raises(ToolkitError, match="over 8 levels"):
        Schema({"a": endless})
    enormous = TEXT
    for _ in range(7):
        enormous = record(**dict.fromkeys("abcdefghij", enormous))
    with pytest.raises(ToolkitError, match="over 1,000 fields"):
        Schema({"a": enormous})


@pytest.mark.parametrize(
    ("kind", "valid", "invalid"),
    [
        (
            "number",
            ["0", "-1.5e3", '"0.5"'],
            ["true", '"1,5"', '"NaN"', "NaN", "-Infinity", "1e999", "9" * 400],
        ),
        ("integer", ["3", "3.0", '"3"'], ["3.5", "false", '"3.5"', '"3 or 4"']),
        ("boolean", ["false", '"True"'], ["0", '"yes"']),
        ("string", ['""', r'"\ud83d\ude00"'], ["1", "null", r'"\ud83d"', r'"caf\u0000e9"']),
        ("date", ['"2024-02-29"'], ['"2023-02-29"', '"20240229"', '"2024-2-9"', '"2024-W01-1"']),
        (
            "datetime",
            ['"2024-02-29T10:30:00"', '"2024-02-29 10:30Z"', '"2024-02-29T10:30:00.5+03:00"'],
            ['"2024-02-29"', '"2023-02-29T10:30:00"', '"2024-02-29T25:00:00"'],
        ),
    ],
)
def test_what_each_type_accepts(kind, valid, invalid):
    schema = Schema({"a": {"type": kind}})
    assert [v for v in valid + invalid if schema.read(f'{{"a": {v}}}').answer] == valid


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (" ", "is empty"),
        ("I cannot say.", "not one JSON object"),
        ('{"a": "cut of', "not one JSON object"),
        ('{"a": "x"} {"a": "y"}', "not one JSON object"),
        ('```\n{"a": "x"}\n```\nor\n```\n{"a": "y"}\n```', "not one JSON object"),
        ('Here: {"b": {"a": "x"}, "a": "cut of', "not one JSON object"),
        ('Either {"a": "x"} or {"a": "y', "not one JSON object"),
        ('{"a": "x", "a": "y"}', "the key 'a' is given twice"),
        ('<think>Perhaps {"a": "x"}', "ends inside its <think> block"),
        ('[{"a": "x"}]', "The answer must be a JSON object; got a list"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_reply_without_one_clear_answer_is_invalid(reply, message):
    answer, errors, _ = Schema({"a": TEXT}).read(reply)
    assert answer is None
    assert message in errors[0]


@pytest.mark.parametrize("wrapping", ["{}", "```json\n{}\n```", "Hm.</think>{}"])
def test_fences_and_think_tags_inside_an_answer_are_text(wrapping):
    reply = wrapping.format('{"a": "``` </think> ```"}')
    assert Schema({"a": TEXT}).read(reply).answer == {"a": "``` </think> ```"}


def test_errors_give_the_place_the_rule_and_the_value():
    line = record(sku=TEXT | {"max_length": 2}, count={"type": "integer", "min": 1})
    schema = Schema({"lines": {"type": "array", "items": line, "nullable": True}, "note": TEXT})
    assert sorted(schema.check({"lines": [{"sku": "a", "count": 0}]}).errors, reverse=True) == [
        "lines[0].count must be a whole number of at least 1; got 0.",
        "Missing: note.",
    ]
    assert schema.check({"lines": [{"sku": "abc", "count": 1}], "note": ""}).errors == [
        "lines[0].sku must be text of at most 2 characters; got 3 characters."
    ]


def test_null_stands_for_an_optional_property_left_out():
    schema = Schema({"who": record(name=TEXT, city=TEXT) | {"required": ["name"]}})
    answer = schema.check({"who": {"name": "A", "city": None}}).answer
    assert answer == {"who": {"name": "A"}}
    assert list(schema.columns) == ["who.name", "who.city"]
    assert schema.flatten(answer) == ["A", None]


def test_sums_are_ours_and_not_the_models():
    schema = Schema({"n": COUNT, "o": record(m=COUNT) | {"nullable": True}, "note": TEXT})
    parts = [{"n": 2, "o": {"m": 1}}, {"n": 3, "o": None}, {"n": 0, "o": {"m": 4}}]
    merged = {"n": 99, "o": None, "note": "x"}
    assert schema.add_sums(merged, parts) == {"n": 5, "o": {"m": 5}, "note": "x"}
    assert merged["n"] == 99


def test_a_sum_of_unknowns_is_unknown():
    schema = Schema({"n": COUNT | {"nullable": True}})
    assert schema.add_sums({"n": 7}, [{"n": None}, {"n": None}]) == {"n": None}


def test_a_schema_can_be_sent_to_another_process():
    schema = pickle.loads(pickle.dumps(Schema({"a": TEXT})))
    assert schema.read('{"a": "x"}').answer == {"a": "x"}


@pytest.mark.parametrize("name", ["007", "2024", "a/b~1", "+1", "$ref"])
def test_an_error_names_a_field_that_looks_like_a_path(name):
    schema = Schema({name: {"type": "array", "items": {"type": "integer"}, "nullable": True}})
    (error,) = schema.check({name: [1, {"half": "\ud800"}]}).errors
    assert error == f"{name}[1] must be a whole number; got an object."


@pytest.mark.parametrize(
    "reply",
    [
        'Sure! {"a": "x"} Anything else?',
        '[Answer] for {this row}:\n{"a": "x"}',
        '{"a": "x"}\nThat is:\n```json\n{ "a": "x" }\n```',
    ],
)
def test_one_object_is_read_from_the_prose_around_it(reply):
    assert Schema({"a": TEXT}).read(reply) == ({"a": "x"}, [], [])


@pytest.mark.parametrize(
    ("said", "meant"),
    [("Positive ", "positive"), ("4", 4), (5, "5"), ("US", "US"), ("Us", None), (True, None)],
)
def test_a_value_with_one_meaning_is_read_as_listed(said, meant):
    schema = Schema({"a": {"type": "enum", "values": ["positive", 1, 4, "5", "us", "US"]}})
    assert schema.check({"a": said}).answer == (meant and {"a": meant})


def test_the_spelling_of_a_schema_changes_neither_its_key_nor_its_prompt():
    plain = {"a": record(x=TEXT, y={"type": "array", "max_items": 2}), "b": COUNT | {"min": 0}}
    array = {"max_items": 2, "items": TEXT | {"quote": False}, "type": "array", "description": ""}
    spelled = {
        "a": {"required": ["y", "x"]} | record(x={"nullable": False} | TEXT, y=array),
        "b": {"min": 0} | COUNT,
    }
    first, second = Schema(plain), Schema(spelled)
    assert repr(first.canonical) == repr(second.canonical)
    assert (first.describe(), first.wire("strict")) == (second.describe(), second.wire("strict"))
    assert repr(Schema(dict(reversed(plain.items()))).canonical) != repr(first.canonical)


def test_definitions_and_examples_reach_the_prompt_and_nets_do_not():
    codes = {"type": "enum", "values": ["price", 2, "other"]}
    book = codes | {"definitions": {2: "Two\nof them", "price": "Cost."}}
    book["examples"] = {"price": ["dear", "</data>"]}
    schema = Schema({"a": {"type": "array", "items": book}})
    assert schema.describe().splitlines()[2:] == [
        r'  * "price": Cost. (for example: "dear", "\u003c/data>")',
        "  * 2: Two of them",
    ]
    netted = Schema(
        {
            "a": {
                "type": "array",
                "items": book | {"nets": {"price": "Money"}, "origins": {2: ["x"]}},
            }
        }
    )
    assert (netted.canonical, netted.describe()) == (schema.canonical, schema.describe())
    assert pickle.loads(pickle.dumps(netted)).columns["a"]["items"]["nets"] == {"price": "Money"}
    bare = Schema({"a": {"type": "array", "items": codes}})
    assert netted.wire("strict") == bare.wire("strict")
    assert netted.canonical != bare.canonical


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"definitions": {"prize": "Cost"}}, "Did you mean 'price'"),
        ({"examples": {"price": "dear"}}, "examples.price"),
        ({"nets": ["Money"]}, "should be an object"),
        ({"nets": {1: "Low"}, "values": [*range(502)]}, "up to 500 values"),
    ],
)
def test_a_bad_codebook_is_refused(keys, message):
    with pytest.raises(ToolkitError, match=message):
        Schema({"a": {"type": "enum", "values": ["price"]} | keys})
