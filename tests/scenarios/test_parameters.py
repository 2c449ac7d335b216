from datetime import UTC, date, datetime

import pytest

from tests.scenarios.shelf import INTEGER, TEXT, applying
from toolkit import ToolkitError

TIME = {"type": "datetime", "format": "%Y-%m-%d %H:%M%z", "required": True}


def seen(shelf, declared, supplied, **options):
    """The parameter `v` as a query gets it."""
    shelf.sql("echo", "SELECT '<%(v)s>' AS v", {"v": {"required": False, **declared}})
    return shelf.library.run_step("echo", supplied, **options)["v"][0][1:-1]


def shift(sign, time="t", delta="d", layout="%d %H:%M%z"):
    fields = {"timestamp_field": time, "delta_field": delta, "output_format": layout}
    return {"type": f"{sign}timedelta", **fields}


@pytest.mark.parametrize(
    ("declared", "value", "text"),
    [
        ({"type": "string", "max_length": 3}, "oak", "oak"),
        ({"type": "datetime", "format": "%Y%m"}, 202611, "202611"),
        ({"type": "datetime", "format": "%d.%m.%Y"}, date(2026, 1, 2), "02.01.2026"),
        ({"type": "ip_address"}, "::1", "::1"),
        ({"type": "integer"}, " 007", "7"),
        ({"type": "float"}, "2.50", "2.5"),
        ({"type": "boolean"}, "False", "false"),
        ({"type": "list"}, (1, "a"), '[1, "a"]'),
        ({"type": "dict"}, '{"a":1}', '{"a": 1}'),
    ],
)
def test_values_are_converted(shelf, declared, value, text):
    assert seen(shelf, declared, {"v": value}) == text


@pytest.mark.parametrize(
    ("declared", "value", "message"),
    [
        ({"type": "string", "max_length": 3}, "oaks", "limited to 3 characters"),
        ({"type": "datetime", "format": "%Y-%m-%d"}, "2026-02-30", "such as '2026-11-30'"),
        ({"type": "ip_address"}, "127.0.0.256", "IPv4 or IPv6"),
        ({"type": "integer"}, "1.5", "an integer"),
        ({"type": "float"}, "1,5", "a number"),
        ({"type": "boolean"}, "maybe", "true or false"),
        ({"type": "list"}, {"a": 1}, "a list"),
        ({"type": "dict"}, [1], "an object"),
    ],
)
def test_bad_values_and_bad_defaults_are_refused(shelf, declared, value, message):
    with pytest.raises(ToolkitError, match=f"parameter 'v': .*{message}"):
        seen(shelf, declared, {"v": value})
    with pytest.raises(ToolkitError, match=f"parameter 'v': default: .*{message}"):
        seen(shelf, declared | {"default": value}, {})


def test_defaults(shelf):
    assert seen(shelf, {"type": "boolean", "default": False}, {}) == "false"
    assert seen(shelf, {"type": "list", "default": []}, {}) == "[]"
    address = {"type": "ip_address", "default": "client_ip"}
    assert seen(shelf, address, {}) == "127.0.0.1"
    assert seen(shelf, address, {}, client_ip="::1") == "::1"
    before = datetime.now(UTC)
    now = seen(
        shelf, {"type": "datetime", "format": "%Y-%m-%dT%H:%M:%S.%f%z", "default": "now"}, {}
    )
    assert before <= datetime.fromisoformat(now) <= datetime.now(UTC)


@pytest.mark.parametrize(
    ("declared", "supplied", "message"),
    [
        ({**INTEGER, "default": 1}, {}, "It is required"),
        ({"type": "dict"}, {}, "It has no default"),
        (INTEGER, {"v": 1, "w": 2}, "Unknown parameter 'w'"),
        ({"type": "string"}, {"v": ""}, "'max_length' is missing"),
        ({"type": "datetime"}, {"v": ""}, "'format' is missing"),
        ({"type": "int"}, {"v": 1}, "Did you mean 'integer'"),
    ],
)
def test_missing_and_unknown(shelf, declared, supplied, message):
    with pytest.raises(ToolkitError, match=message):
        seen(shelf, declared, supplied)


def test_rules_run_in_order_and_keep_type_and_zone(shelf):
    rules = {
        "n": {"type": "copy", "copy_source": "d"},
        "before": shift("-", delta="n"),
        "t": shift("+"),
    }
    sql = "SELECT %(n)s AS n, %(before)s AS before, %(t)s AS t"
    shelf.sql("times", sql, {"t": TIME, "d": INTEGER}, generate_parameters=rules)
    rows = shelf.rows("times", {"t": "2026-03-01 00:30+0300", "d": "3600"})
    assert rows == [{"n": 3600, "before": "28 23:30+0300", "t": "01 01:30+0300"}]


def test_a_cell_is_read_with_its_format_and_not_rewritten(shelf):
    shelf.sql(
        "times",
        "SELECT %(next)s AS next",
        {"d": INTEGER},
        generate_parameters={"next": shift("+", layout="%Y-%m-%d")},
        apply=applying("days", "day", "t", format="%d/%m/%Y"),
    )
    rows = shelf.rows("times", {"d": 86400}, days=[{"day": "31/12/2026"}])
    assert rows == [{"next": "2027-01-01", "applied_t": "31/12/2026"}]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"a": {"type": "paste"}}, "should be 'copy'"),
        ({"a": {"type": "copy"}}, "'copy_source' is missing"),
        ({"a": {"type": "copy", "copy_source": "b"}}, "Unknown parameter 'b'"),
        ({"a": shift("+"), "b": shift("+", time="a")}, "'a' has no format"),
        ({"a": shift("+", delta="word")}, "Expected an integer"),
    ],
)
def test_bad_rules(shelf, rules, message):
    shelf.sql("bad", "SELECT 1", {"t": TIME, "d": INTEGER, "word": TEXT}, generate_parameters=rules)
    with pytest.raises(ToolkitError, match=message):
        shelf.rows("bad", {"t": "2026-03-01 00:30Z", "d": 1, "word": "oak"})
