"""What each transformer does to one record."""

import json
import time
from copy import deepcopy
from datetime import date, datetime, timedelta

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.transforms import apply

pytestmark = pytest.mark.filterwarnings("ignore:.*failed on")
FAILS = object()


@pytest.fixture
def local_zone(monkeypatch):
    if not hasattr(time, "tzset"):
        pytest.skip("this system cannot change its time zone")

    def set_zone(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    set_zone("UTC")
    yield set_zone
    monkeypatch.undo()
    time.tzset()


def check(entry, record, expected):
    """Compared as JSON, in which 1, 1.0 and true differ."""
    out = apply([record], [entry])
    wanted = [record] if expected is FAILS else [expected]
    spell = json.JSONEncoder(sort_keys=True, default=str).encode
    assert spell(out.records) == spell(wanted)
    assert out.stats[0].errors == (expected is FAILS), out.stats


def check_value(entry, value, expected):
    check(entry, {"v": value}, expected if expected is FAILS else {"v": expected})


def test_public_cases(shared, local_zone):
    cases = json.loads((shared / "specs" / "transform-cases.json").read_bytes())
    assert len(cases) > 40
    for case in cases:
        data = deepcopy(case["input"])
        out = apply(data, case["transforms"])
        assert out.records == case["expected"], case["name"]
        assert sum(stats.errors for stats in out.stats) == case["errors"], case["name"]
        assert data == case["input"], case["name"]


@pytest.mark.parametrize(
    ("old", "new", "regex", "text", "expected"),
    [
        ("a.", "$1\\1", False, "a.ab", "$1\\1ab"),
        (r"(?P<unit>kg)", "${unit}/$unit/$1/$$", True, "2kg", "2kg/kg/kg/$"),
        (r"(\d)", "$1x|${1}x|$9|$", True, "7", "|7x||$"),
        (r"(a)|b", "[$1]", True, "ab", "[a][]"),
        (r"x*", "-", True, "axéx", "-a-é-"),
        (r"$", "!", True, "ab", "ab!"),
        (r"\p{Cyrillic}+", "?", True, "да yes", "? yes"),
        (r"(a+)+$", "", True, "a" * 99 + "!", "a" * 99 + "!"),
    ],
)
def test_replace(old, new, regex, text, expected):
    entry = {"type": "replace", "stage": "after_parser", "key": "v", "regex": regex}
    check_value(entry | {"old": old, "new": new}, text, expected)


@pytest.mark.parametrize(
    ("kind", "options", "record", "expected"),
    [
        ("discard", {"key": "a b, c"}, {"a": {"b": 1}, "c": 2}, {"a": {}}),
        ("discard", {"key": "a.b"}, {"a.b": 1, "a": {"b": 2}}, {"a": {"b": 2}}),
        ("discard", {"key": "a.0"}, {"a": [1]}, {"a": [1]}),
        ("pick", {"key": "Town, state"}, {"Town, state": 1, "Town": 2}, {"Town, state": 1}),
        ("pick", {"key": "a..b, c d"}, {"a": {"b": 1}, "c d": 3}, {"a": {"b": 1}, "c d": 3}),
        ("rename", {"key": "a", "new": "b.c"}, {"a": 1, "b": 2}, FAILS),
        ("rename", {"key": "a", "new": "a.b"}, {"a": 1}, {"a": {"b": 1}}),
        ("rename", {"key": "a.b", "new": "a"}, {"a": {"b": 1}}, {"a": 1}),
        ("rename", {"key": "a", "new": "a"}, {"a": 1}, {"a": 1}),
        ("rename", {"key": "a", "new": "", "new_key_name": "b"}, {"a": 1}, {"b": 1}),
        ("label", {"key": "a b"}, {}, {"a": {"b": ""}}),
        ("label", {"key": "a", "value": "x"}, {"a": None}, FAILS),
        ("split", {"key": "a", "sep": "", "new": "b.c"}, {"a": "é"}, {"a": "é", "b.c": ["é"]}),
        ("split", {"key": "a", "sep": "", "new": "a"}, {"a": ""}, {"a": []}),
        ("mapreplace", {"key": "a", "map": "5 good"}, {"a": 5.0}, {"a": "good"}),
        ("mapreplace", {"key": "a", "new": "b.c", "map": "1 x"}, {"a": 1, "b": 0}, FAILS),
        ("cloudtrail", {}, {"Records": [{"a": 1, "b": 1}], "b": 2}, {"a": 1, "b": 2}),
        ("cloudtrail", {}, {"Records": "[]"}, FAILS),
        ("k8stag", {"sourcefilefield": "f"}, {"f": "x_y/a_b.log"}, FAILS),
        ("pandora_key_convert", {}, {"-9a": {"дом": 1}}, {"K9a": {"дом": 1}}),
        ("pandora_key_convert", {}, {"x-": 0, "o": {"a b": 1, "a-b": 2}}, FAILS),
        ("json", {"key": "a", "new": "a", "discard_key": True}, {"a": "null"}, {"a": None}),
        ("json", {"key": "a", "new": "b", "discard_key": True}, {"a": "[1]"}, {"b": [1]}),
        ("json", {"key": "a", "new": "b.c", "discard_key": True}, {"a": "1", "b": 0}, FAILS),
        ("json", {"key": "a", "extract": True}, {"a": '{"a": 1, "b": 2}'}, {"a": 1, "b": 2}),
        ("json", {"key": "a"}, {"a": "NaN"}, FAILS),
        ("json", {"key": "a"}, {"a": "1e999"}, FAILS),
        ("redact", {"key": "a"}, {"a": ["x@example.com", None]}, {"a": ["[email]", None]}),
        ("redact", {"key": "a", "new": "b"}, {"a": 12}, {"a": 12, "b": 12}),
    ],
)
def test_reshaping(kind, options, record, expected):
    check({"type": kind, **options}, record, expected)


def test_k8stag_reads_a_windows_path():
    out = apply([{"f": r"C:\k_8\p_n_web-app-1f.log"}], [{"type": "k8stag", "sourcefilefield": "f"}])
    assert list(out.records[0].values())[1:] == ["p", "n", "web-app", "1f"]


def test_suffixes_never_run_out():
    record = {"t": ["new"], "t0": 0} | {f"t0_{n}": 0 for n in range(9)}
    check({"type": "arrayexpand", "key": "t"}, record, record | {"t0_9": "new"})


@pytest.mark.parametrize(
    ("url", "added"),
    [
        ("a=1", {"url_param_path": "a=1", "a": "1"}),
        ("a=1&b=&c=&c=", {"a": "1", "c": "&"}),
        ("/caf%C3%A9?q=a+b#top", {"url_param_path": "/café", "q": "a b#top"}),
        ("https://ann:pw@example.com:81?", {"url_param_host": "example.com:81"}),
        ("", {}),
        ("/a?x=1&y=100%", FAILS),
        ("/a?x=%ff", FAILS),
    ],
)
def test_urlparam(url, added):
    expected = added if added is FAILS else {"u": url} | {f"u_{k}": v for k, v in added.items()}
    check({"type": "urlparam", "key": "u"}, {"u": url}, expected)


@pytest.mark.parametrize(
    ("options", "text", "expected"),
    [
        ({}, " ", {"v": " "}),
        ({}, "<a>hi<b/><!-- no --></a>", {"v": {"a": {"b": "", "#text": "hi"}}}),
        ({}, '<w:a xmlns:w="u" w:n="1"/>', {"v": {"a": {"-w": "u", "-n": "1"}}}),
        ({}, '<?xml version="1.0" encoding="cp1251"?><a>да</a>', {"v": {"a": "да"}}),
        (
            {"keep": True},
            "<a><b>1</b><b>F</b><b>nan</b></a>",
            {"v": {"a": {"b": [1.0, False, "nan"]}}},
        ),
        (
            {"no_attr": True},
            '<a><b n="1">x</b><b>y</b><c n="2"/></a>',
            {"v": {"a": {"b": ["x", "y"]}}},
        ),
        ({"new": "o.p", "discard_key": True}, "<a/>", {"o": {"p": {"a": ""}}}),
        ({"new": "v.p"}, "<a/>", FAILS),
        (
            {"expand": True, "new": "v"},
            '<a n="0"><b>1</b><c><b>2</b></c><b>3</b></a>',
            {"v": {"-n": "0", "b": "1", "b1": "2", "b2": "3"}},
        ),
        ({}, '<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>', FAILS),
        ({}, "<a>", FAILS),
    ],
)
def test_xml(options, text, expected):
    check({"type": "xml", "key": "v", **options}, {"v": text}, expected)


def test_xml_removes_the_parents_that_it_empties():
    entry = {"type": "xml", "key": "p.q.v", "new": "out", "discard_key": True}
    check(entry, {"p": {"q": {"v": "<a/>"}}}, {"out": {"a": ""}})


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("LONG", "9007199254740993.9", 9007199254740993),
        ("l", "-1e2", -100),
        ("l", "1_000", FAILS),
        ("l", True, FAILS),
        ("l", None, FAILS),
        ("l 7", None, 7),
        ("f", "1,5", FAILS),
        ("f", "inf", FAILS),
        ("f", "1e999", FAILS),
        ("f 0.5", " ", 0.5),
        ("", 1e21, "1000000000000000000000"),
        ("s", 1e-7, "0.0000001"),
        ("s", {"é": [True], "a": None}, '{"a":null,"é":[true]}'),
        ("s", None, ""),
        ("s none", None, "none"),
        ("b", 1, FAILS),
        ("b", "yes", FAILS),
        ("boolean f", "yes", False),
        ("d never", "soon", "never"),
        ("j", "{oops", "{oops"),
        ("j", False, FAILS),
        ("a(f)", ["1", ""], [1.0, None]),
        ("array(l)", ["1", "x"], FAILS),
        ("m{a l, b l 3, c l, d l}", {"a": "", "b": "x", "c": "x"}, {"a": None, "b": 3, "c": "x"}),
        ("{a{b{c{d{e l}}}}}", {"a": '{"b": 1}'}, {"a": {"b": 1}}),
        ("{a l}", "[]", FAILS),
    ],
)
def test_convert(kind, value, expected):
    check_value({"type": "convert", "dsl": f"v {kind}"}, value, expected)


def test_convert_applies_each_entry_alone():
    record = {"Unit price": "2", "blank": " ", "bad": "x"}
    out = apply(
        [record], [{"type": "convert", "dsl": 'bad l, "Unit price" l\nblank f, absent l 0'}]
    )
    assert out.records == [{"Unit price": 2, "bad": "x"}]
    assert (out.stats[0].success, out.stats[0].errors) == (0, 2)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2024-03-05T06:07:08.123456789-03:30", "2024-03-05T06:07:08.123456789-03:30"),
        ("05/Mar/2024:06:07:08 +0100", "2024-03-05T06:07:08+01:00"),
        ("20240305T060708+02", "2024-03-05T06:07:08+02:00"),
        ("2024/03/05", "2024-03-05T00:00:00Z"),
        ("2024-03-05 06:07:08,50 +0800 CST", "2024-03-05T06:07:08.5+08:00"),
        ("05/03/2024--06:07:08", "2024-03-05T06:07:08Z"),
        ("05 Mar 69 06:07 EST", "1969-03-05T06:07:00-05:00"),
        ("Tue Mar  5 06:07:08 2024", "2024-03-05T06:07:08Z"),
        ("Tue Mar 05 06:07:08 -0100 2024", "2024-03-05T06:07:08-01:00"),
        ("Tuesday, 05-Mar-24 06:07:08 GMT", "2024-03-05T06:07:08Z"),
        ("Tue, 05 Mar 2024 06:07:08 +0300", "2024-03-05T06:07:08+03:00"),
        (86400, "1970-01-02T00:00:00Z"),
        (1_700_000_000_000_001, "2023-11-14T22:13:20.000001Z"),
        (1_700_000_000_000_000_001, "2023-11-14T22:13:20.000000001Z"),
        (date(2024, 3, 5), "2024-03-05T00:00:00Z"),
        (pd.Timestamp("2024-07-05 06:07", tz="Europe/Paris"), "2024-07-05T06:07:00+02:00"),
        *[(bad, FAILS) for bad in ["", "2023-02-29", "01/02/2024", "05 Mar 24 06:07 IST"]],
        *[(bad, FAILS) for bad in [None, True, 10**19]],
    ],
)
def test_date_detection(local_zone, value, expected):
    check_value({"type": "date", "key": "v"}, value, expected)


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("Monday, January _2 06, 3:4:5 pm", "Tuesday, March  5 24, 12:7:8 am"),
        ("1/2 03PM 05.000 05.999 -07 Z0700", "3/5 12AM 08.250 08.25 +05 +0530"),
        ("day_2006.01.02", "day_2024.03.05"),
    ],
)
def test_date_layouts(layout, expected):
    entry = {"type": "date", "key": "v", "time_layout_after": layout}
    check_value(entry, "2024-03-05T00:07:08.25+05:30", expected)


def test_a_date_with_no_zone_is_local_unless_it_is_offset_or_converted(local_zone):
    local_zone("CET-1CEST,M3.5.0,M10.5.0/3")
    check_value({"type": "date", "key": "v"}, "2024-07-01", "2024-07-01T00:00:00+02:00")
    check_value({"type": "date", "key": "v"}, 0, "1970-01-01T01:00:00+01:00")
    check_value({"type": "date", "key": "v", "offset": -1}, "2024-07-01", "2024-06-30T23:00:00Z")
    check_value({"type": "convert", "dsl": "v date"}, "2024-07-01", "2024-07-01T00:00:00Z")


@pytest.mark.parametrize("text", ["Jan  1 00:00:00", "Dec 31 23:59:59", "3:04PM"])
def test_a_date_with_no_year_is_in_the_past_year(text):
    [record] = apply([{"v": text}], [{"type": "date", "key": "v"}]).records
    age = datetime.now().astimezone() - datetime.fromisoformat(record["v"])
    assert timedelta(0) <= age <= timedelta(days=366)


@given(st.datetimes())
def test_a_layout_reads_what_it_writes(moment):
    layout = "Mon, 2 January 2006 3:04:05.999999 PM -07:00"
    there = {"type": "date", "key": "v", "time_layout_after": layout}
    back = {"type": "date", "key": "v", "time_layout_before": layout}
    text = f"{moment.isoformat()}+02:00"
    out = apply([{"v": text}], [there, back])
    assert [stats.errors for stats in out.stats] == [0, 0]
    assert datetime.fromisoformat(out.records[0]["v"]) == datetime.fromisoformat(text)
