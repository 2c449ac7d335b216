"""Any EXPECTED_JSON, and answers to it, built without the code under test."""

from datetime import date, datetime

from hypothesis import strategies as st

text = st.text(st.characters(codec="utf-8"), max_size=12)
names = st.text("abXЯя名_ {}\"'", min_size=1, max_size=4).filter(str.strip)


@st.composite
def bounded(draw, kind, low, high, numbers):
    bounds = dict(zip((low, high), sorted([draw(numbers), draw(numbers)]), strict=True))
    return {"type": kind} | {key: value for key, value in bounds.items() if draw(st.booleans())}


@st.composite
def fields(draw, depth=2):
    kinds = [
        bounded("string", "min_length", "max_length", st.integers(0, 9)),
        bounded("number", "min", "max", st.integers(-8, 8).map(lambda n: n / 4)),
        bounded("integer", "min", "max", st.integers(-99, 99)),
        st.sampled_from(["boolean", "date", "datetime"]).map(lambda kind: {"type": kind}),
        st.lists(text | st.integers(0, 5), min_size=1, max_size=4, unique_by=str).map(
            lambda values: {"type": "enum", "values": values}
        ),
    ]
    if depth:
        kinds += [arrays(depth - 1), objects(depth - 1)]
    return draw(st.one_of(kinds)) | ({"nullable": True} if draw(st.booleans()) else {})


@st.composite
def arrays(draw, depth):
    size = draw(bounded("array", "min_items", "max_items", st.integers(0, 3)))
    return size | {"items": draw(fields(depth))}


@st.composite
def objects(draw, depth):
    properties = draw(schemas(depth))
    required = {"required": [name for name in properties if draw(st.booleans())]}
    return {"type": "object", "properties": properties} | (required if draw(st.booleans()) else {})


def schemas(depth=2):
    return st.dictionaries(names, fields(depth), min_size=1, max_size=3)


def values(spec):
    return _values(spec) | st.none() if spec.get("nullable") else _values(spec)


def _values(spec):
    get = spec.get
    match spec["type"]:
        case "string":
            sizes = {"min_size": get("min_length", 0), "max_size": get("max_length", 20)}
            return st.text(st.characters(codec="utf-8"), **sizes)
        case "number":
            return st.floats(get("min", -1e9), get("max", 1e9))
        case "integer":
            return st.integers(get("min"), get("max"))
        case "enum":
            return st.sampled_from(spec["values"])
        case "array":
            sizes = {"min_size": get("min_items", 0), "max_size": get("max_items", 3)}
            return st.lists(values(spec["items"]), **sizes)
        case "object":
            return answers(spec["properties"], get("required", spec["properties"]))
        case "date":
            return st.dates().map(date.isoformat)
        case "datetime":
            return st.datetimes().map(datetime.isoformat)
        case _:
            return st.booleans()


def answers(properties, required=None):
    required = properties if required is None else required
    return st.fixed_dictionaries(
        {name: values(spec) for name, spec in properties.items() if name in required},
        optional={name: values(spec) for name, spec in properties.items() if name not in required},
    )


answered = schemas().flatmap(lambda schema: st.tuples(st.just(schema), answers(schema)))
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=6,
)
