import json
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.scenarios.shelf import AWKWARD, TEXT, applying
from toolkit import ToolkitError
from toolkit.scenarios import inject


@pytest.mark.parametrize(
    ("kind", "value", "whole", "inside"),
    [
        ("s", "oak", "oak", "oak"),
        ("s", 7, "7", "7"),
        ("i", 7, 7, "7"),
        ("i", "-7", -7, "-7"),
        ("i", 2**60 + 1, 2**60 + 1, "1152921504606846977"),
        ("f", 2.5, 2.5, "2.500000000"),
        ("f", 0.1234567896, 0.1234567896, "0.1234567896"),
        ("f", 4e-10, 4e-10, "0.0000000004"),
        ("f", "-1.5e-9", -1.5e-9, "-0.0000000015"),
        ("b", True, True, "true"),
        ("b", "false", False, "false"),
        ("l", [1, "ё"], [1, "ё"], '[1, "ё"]'),
        ("d", {"a": [1, None]}, {"a": [1, None]}, '{"a": [1, null]}'),
        ("x", '{"n":1}', {"n": 1}, '{"n":1}'),
    ],
)
def test_each_kind_whole_and_inside(kind, value, whole, inside):
    query = {"whole": f"%(v){kind}", "again": [f"%(v){kind}"], "inside": f"<%(v){kind}>"}
    result = inject(query, {"v": value})
    assert result == {"whole": whole, "again": [whole], "inside": f"<{inside}>"}
    assert type(result["whole"]) is type(whole)


@pytest.mark.parametrize(
    ("kind", "value"),
    [("i", "7 OR 1"), ("i", 7.5), ("i", True), ("f", "nan"), ("b", 2), ("l", "a"), ("x", "{n}")],
)
def test_a_value_of_another_kind_is_refused(kind, value):
    with pytest.raises(ToolkitError, match=rf"%\(v\){kind}"):
        inject(f"%(v){kind}", {"v": value})


def test_other_percent_signs_and_values_are_left_alone():
    query = ["LIKE '%oak%'", "%(__pattern_value__)s", "%(v)q 100%% %s", 1, None, True]
    assert inject(query, {"v": 1}) == query


@given(st.lists(st.sampled_from([*"'\"\\%{}[]:,\n ё", "%(v)s", "%(w)x"])).map("".join))
def test_any_value_stays_one_value_in_json(value):
    query = {"k %(v)s": ["%(v)s", "<%(v)s>", "%(l)l", "is %(l)l"]}
    result = inject(query, {"v": value, "w": "1", "l": [value]})
    listed = json.dumps([value], ensure_ascii=False)
    assert result == {f"k {value}": [value, f"<{value}>", [value], f"is {listed}"]}
    assert query == {"k %(v)s": ["%(v)s", "<%(v)s>", "%(l)l", "is %(l)l"]}


def test_a_key_never_replaces_another():
    with pytest.raises(ToolkitError, match="'role' appear twice"):
        inject({"role": "reader", "%(v)s": "writer"}, {"v": "role"})


@pytest.mark.parametrize("value", [*AWKWARD, "a/../b?c=d&e#f", "%2F+"])
def test_a_value_in_a_url_is_percent_encoded(value):
    url = urlsplit(inject("https://example.org/shops/%(v)s?q=%(v)s&n=1", {"v": value}))
    assert [unquote(part) for part in url.path.split("/")] == ["", "shops", value]
    assert parse_qs(url.query, keep_blank_values=True) == {"q": [value], "n": ["1"]}


def test_a_whole_url_is_kept_and_dots_climb_no_path():
    assert inject("%(v)s", {"v": "https://example.org/?a=b c"}) == "https://example.org/?a=b c"
    with pytest.raises(ToolkitError, match="would change the path"):
        inject("https://example.org/shops/%(v)s/orders", {"v": ".."})


def test_values_reach_a_server_as_they_are(shelf, server):
    params = {"whole": "%(v)s", "inside": "<%(v)s>"}
    shelf.fetch("echo", params, {"v": TEXT}, apply=applying("d", "c", "v"))
    values = [*AWKWARD, "a&b=c#d+e"]
    rows = shelf.rows("echo", {"v": "beaten"}, d=[{"c": value} for value in values])
    assert rows == [{"whole": v, "inside": f"<{v}>", "applied_v": v} for v in values]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT '%(stor)s'", "Did you mean 'store'"),
        ("SELECT 1 WHERE 'a' LIKE '%%(Store)s%'", "Did you mean 'store'"),
        ("SELECT '%(store)'", "needs s, i, f"),
        ("SELECT '%(store).2f'", "needs s, i, f"),
        ("SELECT '%(__pattern_value__)s'", "Unknown parameter"),
    ],
)
def test_a_mistyped_placeholder_is_refused_before_anything_runs(shelf, server, sql, message):
    shelf.fetch("first", {})
    shelf.sql("second", sql, {"store": TEXT})
    shelf.scenario("both", "first", "second")
    with pytest.raises(ToolkitError, match=message):
        shelf.library.run("both", {"store": "a"})
    assert not server.requests


def test_a_mistyped_placeholder_in_a_pattern_is_refused(shelf):
    shelf.sql("echo", "SELECT %(v)s", apply=applying("d", "c", "v", pattern="%(__value__)s"))
    with pytest.raises(ToolkitError, match="Did you mean '__pattern_value__'"):
        shelf.rows("echo", d=[{"c": 1}])


def test_a_small_number_reaches_the_database(shelf):
    shelf.sql("tiny", "SELECT %(x)f::double AS x", {"x": {"type": "float", "required": True}})
    assert shelf.rows("tiny", {"x": 4e-10}) == [{"x": 4e-10}]
