import pandas as pd
import pytest

from toolkit import Codebook, ToolkitError
from toolkit.mentions import Layout, Mention, layouts

BOOK = Codebook(["delivery", "price"])
LATE = Mention("delivery", "negative", "two weeks late")
CHEAP = Mention("price", "positive", "a bargain")


def layout_of(**options):
    (layout,) = layouts(BOOK.preset(**options).schema.columns).values()
    return layout


def enum(*values):
    return {"type": "enum", "values": list(values)}


def list_of(**properties):
    return {"type": "array", "items": {"type": "object", "properties": properties}}


@pytest.mark.parametrize(
    ("options", "cell", "name"),
    [
        ({}, "delivery", "code"),
        ({"several": True}, ["delivery"], "codes"),
        ({"tone": True}, [{"code": "delivery", "tone": "negative"}], "mentions.code"),
        ({"quotes": True}, [{"code": "delivery", "quote": "two weeks late"}], "mentions.code"),
    ],
)
def test_each_layout_writes_the_parts_that_it_has(options, cell, name):
    layout = layout_of(**options)
    assert layout.write([LATE]) == cell
    assert layout.write(layout.read(cell)) == cell
    assert layout.field_name("code") == name
    assert layout.codes == ["delivery", "price", "other"]


def test_a_column_becomes_a_table_and_comes_back_in_any_layout():
    full = layout_of(several=True, tone=True, quotes=True)
    cells = [full.write([LATE, CHEAP]), [], full.write([CHEAP])]
    table = full.to_table(cells)
    assert table.to_numpy().tolist() == [[0, *LATE], [0, *CHEAP], [2, *CHEAP]]
    assert full.from_table(table, 3) == cells
    assert layout_of(several=True).from_table(table, 3) == [["delivery", "price"], [], ["price"]]
    assert layout_of().from_table(table[1:], 3) == ["price", None, "price"]


@pytest.mark.parametrize("missing", [None, pd.NA, float("nan"), [], [None]])
def test_a_missing_value_has_no_mentions(missing):
    assert layout_of().read(missing) == layout_of(tone=True).read(missing) == []


def test_two_codes_do_not_fit_where_one_is_allowed_but_two_tones_of_one_code_do():
    assert not layout_of(tone=True).can_hold([LATE, CHEAP])
    assert layout_of().write([LATE, LATE._replace(tone="positive")]) == "delivery"
    with pytest.raises(ToolkitError, match="code takes one value, but 2 were given"):
        layout_of().write([LATE, CHEAP])


def test_a_presets_own_names_are_recognised_by_shape():
    words = {"type": "string", "quote": True}
    spec = list_of(feeling=enum("positive", "negative"), topic=enum("a", "b"), words=words)
    layout = Layout.of("aspects", spec)
    cell = [{"feeling": "negative", "topic": "a", "words": "so slow"}]
    assert layout.read(cell) == [Mention("a", "negative", "so slow")]
    assert layout.field_name("tone") == "aspects.feeling"


@pytest.mark.parametrize(
    "spec",
    [
        {"type": "boolean"},
        {"type": "array"},
        list_of(topic=enum("a"), product=enum("b")),
        list_of(code=enum("a"), amount={"type": "number"}),
    ],
)
def test_other_columns_have_no_layout(spec):
    assert Layout.of("field", spec) is None
