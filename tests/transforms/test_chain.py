"""Loading and running a chain: configs, stages, parsers, errors and limits."""

import json
import subprocess
import sys
import warnings
from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit import ToolkitError, ToolkitWarning
from toolkit.transforms import Stats, apply

pytestmark = pytest.mark.filterwarnings("error")

AGENT = {
    "name": "tickets",
    "reader": {"mode": "dir"},
    "parser": {"name": "p", "type": "json"},
    "transforms": [
        {"type": "rename", "key": "b", "new": "c"},
        {"type": "replace", "old_string": "a", "new_string": "b", "old": "ignored"},
        {"type": "discard", "stage": "before_parser", "key": "#"},
    ],
    "senders": [{"sender_type": "file"}],
}


def test_line_entries_run_before_the_parser_wherever_they_stand():
    out = apply(["# note", '{"a": 1}'], AGENT)
    assert out.records == [{"c": 1}]
    assert out.stats == [Stats("rename", 1), Stats("replace", 2), Stats("discard", 2)]


def test_a_config_and_its_lines_can_come_from_windows_files(tmp_path):
    (config := tmp_path / "agent.json").write_text(json.dumps(AGENT), encoding="utf-8-sig")
    (log := tmp_path / "log").write_bytes(b'\xef\xbb\xbf{"a": 1}\r\n\r\n[{"a": 2}, {"a": 3}]')
    with log.open(encoding="utf-8", newline="") as lines:
        assert apply(lines, config).frame["c"].tolist() == [1, 2, 3]


def test_lines_need_no_parser_and_lose_their_endings():
    out = apply(["ab\r\n", "ba\n"], [{"type": "replace", "old": "b$", "regex": True}])
    assert out.records == out.frame["raw"].tolist() == ["a", "ba"]


def test_a_failure_is_counted_located_and_announced():
    chain = [{"type": "pick", "key": "a"}, {"type": "json", "key": "a"}]
    with pytest.warns(ToolkitWarning, match=r"Transformer 2 \(json\) failed on 1 of 2 records"):
        out = apply([{"b": 0}, {"a": "1"}, {"a": 2}], chain)
    assert out.records == [{"a": 1}, {"a": 2}]
    assert out.stats[1] == Stats("json", 1, 1, "item 3: 'a' holds 2, not text")


def test_an_unknown_option_warns():
    with pytest.warns(ToolkitWarning, match="Unknown option 'vaule'. Did you mean 'value'"):
        assert apply([{}], [{"type": "label", "key": "a", "vaule": "x"}]).records == [{"a": ""}]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("split", 'must be an object with a "type"'),
        ({"key": "a"}, 'must be an object with a "type"'),
        ({"type": "ip"}, "Did you mean 'IP'"),
        ({"type": "rename", "key": "a"}, "'new' is missing"),
        ({"type": "label", "key": "a", "value": 1}, "'value' should be a valid string"),
        ({"type": "label", "key": "a", "override": "true"}, "should be a valid boolean"),
        ({"type": "date", "key": "a", "offset": True}, "should be a valid integer"),
        ({"type": "date", "key": "a", "time_layout_before": "%d.%m.%Y"}, "is not a layout"),
        ({"type": "pick", "key": "a", "stage": "before"}, "'stage' should be"),
        ({"type": "json", "key": "a", "stage": "before_parser"}, "only after the parser"),
        ({"type": "replace", "old": "a", "stage": "after_parser"}, "'key' is missing"),
        ({"type": "replace", "old": "(?=a)", "regex": True}, "not an RE2 pattern"),
        ({"type": "mapreplace", "key": "a", "map": "lonely"}, "Give a 'map'"),
        ({"type": "UserAgent", "key": "a", "os": "no"}, "'os' should be"),
        ({"type": "convert", "dsl": "a *long"}, "Unknown type"),
        ({"type": "convert", "dsl": "a array"}, "Unknown type"),
        ({"type": "convert", "dsl": "a l, a f"}, "listed twice"),
        ({"type": "convert", "dsl": "a{b l"}, "do not match"),
        ({"type": "convert", "dsl": "a l many"}, "the default 'many' is not a number"),
        ({"type": "convert", "dsl": "a{" * 6 + "}" * 6}, "at most 5 deep"),
        ({"type": "label", "key": "a." * 101}, "more than 100 levels"),
    ],
)
def test_a_bad_entry_is_refused_before_any_data_is_read(entry, message):
    data = iter([{"a": 1}])
    with pytest.raises(ToolkitError, match=f"^Transformer 2.*{message}"):
        apply(data, [{"type": "cloudtrail"}, entry])
    assert list(data) == [{"a": 1}]


@pytest.mark.parametrize(
    ("data", "chain", "parser", "message"),
    [
        ("reviews.xlsx", [], None, "read_table"),
        ([{}, "line"], [], None, "Item 2"),
        ([{}], {"type": "cloudtrail"}, None, "as a list"),
        ([{}], [{"type": "replace", "old": "a"}], None, '"stage": "after_parser"'),
        (["line"], [{"type": "cloudtrail"}], None, "Pass parser="),
        (["line"], [], "nginx", "Unknown parser type"),
        (["a,a"], [], "csv", "'a' more than once"),
        (["a"], [], {"type": "csv", "csv_splitter": "::"}, "one plain character"),
    ],
)
def test_a_call_that_cannot_work_says_why(data, chain, parser, message):
    with pytest.raises(ToolkitError, match=message):
        apply(data, chain, parser)


def test_no_data_gives_no_records():
    out = apply([], AGENT)
    assert (out.records, out.frame.shape, out.stats[0]) == ([], (0, 0), Stats("rename"))


@pytest.mark.parametrize("splitter", [",", ";", "\t", "|"])
def test_csv_takes_names_and_separator_from_the_header(splitter):
    text = 'id~ text\n\n007~"a~ ""b""\n\nc"\n~\n8~\n'.replace("~", splitter)
    assert apply(text.splitlines(), [], "csv").records == [
        {"id": "007", "text": f'a{splitter} "b"\n\nc'},
        {"id": "8", "text": ""},
    ]


@pytest.mark.parametrize(
    ("parser", "good", "bad"),
    [
        ("json", '{"n": 1}', "{oops"),
        ("json", '{"n": 1}', '[{"n": 2}, 3]'),
        ({"type": "csv", "csv_schema": "n long"}, "1", "x"),
        ({"type": "csv", "csv_schema": "n long"}, "1", "1,2"),
        ({"type": "csv", "csv_schema": "n long"}, "1", '"2'),
    ],
)
def test_a_line_that_cannot_be_parsed_is_kept(parser, good, bad):
    with pytest.warns(ToolkitWarning, match="could not read 1 of 2 records.*item 2"):
        out = apply([good, bad], [], parser)
    assert out.records == [{"n": 1}, {"raw": bad}]
    assert (out.parser_stats.success, out.parser_stats.errors) == (1, 1)


def test_the_raw_parser_skips_blank_lines():
    assert apply([" a ", " "], [], "raw").records == [{"raw": " a "}]


def nested(depth):
    return json.loads('{"a":' * depth + "1" + "}" * depth)


def test_records_may_nest_100_levels():
    assert apply([nested(100)], [{"type": "pandora_key_convert"}]).records == [nested(100)]
    loop = {}
    loop.update(a=loop, b=loop)
    for record in (nested(101), loop):
        with pytest.raises(ToolkitError, match="more than 100 levels"):
            apply([record], [])


@pytest.mark.parametrize(("kind", "start", "end"), [("json", "[", "]"), ("xml", "<a>", "</a>")])
def test_text_may_nest_100_levels(kind, start, end):
    data = [{"v": start * depth + end * depth} for depth in (100, 101, 50_000)]
    with pytest.warns(ToolkitWarning, match="2 of 3 records.*more than 100 levels"):
        assert apply(data, [{"type": kind, "key": "v"}]).records[1:] == data[1:]


def test_a_number_may_have_1000_digits():
    with pytest.warns(ToolkitWarning, match="1 of 2 records"):
        out = apply([{"v": "9" * 1000}, {"v": "9" * 1001}], [{"type": "convert", "dsl": "v l"}])
    assert out.records == [{"v": 10**1000 - 1}, {"v": "9" * 1001}]


@pytest.mark.parametrize(("rows", "each"), [(1, 16_385), (8_000, 1)])
def test_a_frame_too_wide_or_too_empty_is_refused(rows, each):
    out = apply([{f"{row}-{n}": 1 for n in range(each)} for row in range(rows)], [])
    with pytest.raises(ToolkitError, match=r"different fields.*Use \.records"):
        _ = out.frame


NAMES = st.sampled_from(["a", "b", "a.b", "Records"])
PATHS = st.sampled_from(["a", "b", "a.b", "b.a", "a.b.a"])
LEAVES = st.sampled_from([None, 1, "", "x y", "[1]", '{"b": 1}', "<b>1</b>", "?b=1", "2024-01-02"])
VALUES = st.recursive(LEAVES, lambda v: st.lists(v, max_size=2) | st.dictionaries(NAMES, v))
ENTRIES = [
    *({"type": kind} for kind in ["discard", "pick", "rename", "label", "arrayexpand", "urlparam"]),
    *({"type": kind} for kind in ["date", "pandora_key_convert"]),
    *({"type": kind, "discard_key": on} for kind in ["json", "xml"] for on in (True, False)),
    {"type": "json", "extract": True},
    {"type": "xml", "expand": True, "discard_key": True},
    {"type": "split", "sep": " "},
    {"type": "mapreplace", "map": "1 one"},
    {"type": "convert", "dsl": "a{b s}"},
]


@given(st.dictionaries(NAMES, VALUES), PATHS, PATHS)
def test_the_caller_s_record_and_a_failing_record_are_never_changed(record, key, new):
    before = deepcopy(record)
    for entry in ENTRIES:
        with warnings.catch_warnings(action="ignore"):
            out = apply([record], [entry | {"key": key, "new": new}])
        assert record == before
        assert out.stats[0].success or out.records == [before]


def test_records_that_shared_an_object_do_not_affect_each_other():
    common = {"n": 1}
    data = [{"Records": [{}, {}], "meta": common}, {"Records": [{}], "meta": common}]
    out = apply(data, [{"type": "cloudtrail"}, {"type": "rename", "key": "meta.n", "new": "n"}])
    assert out.records == [{"meta": {}, "n": 1}] * 3


@pytest.mark.parametrize(
    ("records", "key"),
    [
        ([{"Text": "a@example.com"}], "text"),
        ([{"text": ""}, {"raw": "a@example.com"}], "text"),
        ([{"body": '{"text": "a@example.com"}'}], "body.text"),
    ],
)
def test_a_redact_that_fails_lets_nothing_through(records, key):
    with pytest.raises(ToolkitError, match=r"redact.*Unknown field") as refusal:
        apply(records, [{"type": "redact", "key": key}])
    assert "example.com" not in str(refusal.value)


def test_bytes_are_masked():
    out = apply([{"text": b"to a@example.com"}], [{"type": "redact", "key": "text"}])
    assert out.records == [{"text": "to [email]"}]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("2019/07/14 +0900", "2019-07-14T00:00:00+09:00"),
        ("2019-07-14 -07:00", "2019-07-14T00:00:00-07:00"),
        ("2019/07/14 09:30 +0900", "2019-07-14T09:30:00+09:00"),
        ("2019-07-14 09:30:05+09:00", "2019-07-14T09:30:05+09:00"),
        ("2019-07-14T09:30:05+0900", "2019-07-14T09:30:05+09:00"),
    ],
)
def test_a_zone_is_detected_with_or_without_a_time(written, read):
    assert apply([{"at": written}], [{"type": "date", "key": "at"}]).records == [{"at": read}]


def test_the_simple_types_need_no_extra_and_the_others_name_it():
    program = """
import sys
sys.modules.update(dict.fromkeys(["re2", "xmltodict", "maxminddb", "ua_parser"]))
from toolkit.transforms import apply
print(apply([{"a": "x@example.com"}], [{"type": "redact", "key": "a"}]).records)
apply([], [{"type": "xml", "key": "a"}])
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, encoding="utf-8")
    assert "[email]" in run.stdout
    assert 'pip install "rowsight[pipelines]"' in run.stderr


@pytest.mark.parametrize("kind", ["discard", "pick"])
def test_a_mistyped_field_to_pick_or_discard_is_pointed_out(kind):
    with pytest.warns(ToolkitWarning, match="Did you mean 'Email'"):
        apply([{"id": 1, "Email": "a"}], [{"type": kind, "key": "id, email"}])
