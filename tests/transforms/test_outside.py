"""The transformers that read a file or run a program."""

import base64
import sys
from urllib.parse import quote

import pytest
from mmdb_writer import MMDBWriter
from netaddr import IPSet

from toolkit import ToolkitError
from toolkit.transforms import apply

pytestmark = pytest.mark.filterwarnings("ignore:.*failed on")

PLACE = {
    "country": {"iso_code": "FR", "names": {"en": "France", "zh-CN": "法国"}},
    "subdivisions": [{"iso_code": "BRE", "names": {"en": "Brittany"}}],
    "city": {"names": {"en": "Brest"}},
    "location": {"latitude": 48.39, "longitude": -4.0},
}
IPHONE = (
    "Mozilla/5.0 (iPhone; CPU iPhone OS 16_5_1 like Mac OS X) AppleWebKit/605.1.15 "
    "(KHTML, like Gecko) Version/16.5 Mobile/15E148 Safari/604.1"
)


def one(record, **entry):
    out = apply([record], [entry], allow_scripts=True)
    return out.records[0], out.stats[0].last_error


@pytest.fixture
def database(tmp_path):
    def write(kind, facts):
        writer = MMDBWriter(6, kind, ipv4_compatible=True)
        writer.insert_network(IPSet(["192.0.2.0/24", "2001:db8::/32"]), facts)
        writer.to_db_file(path := str(tmp_path / f"{kind}.mmdb"))
        return {"type": "IP", "key": "ip", "data_path": path}

    return write


@pytest.mark.parametrize("address", [" 192.0.2.1 ", "2001:db8::1"])
def test_ip_in_a_city_database(database, address):
    record, _ = one({"ip": address, "City": "?"}, **database("GeoLite2-City", PLACE), language="en")
    assert record == {
        **{"ip": address, "City": "?", "ip_City": "Brest", "Region": "Brittany", "Isp": "N/A"},
        **{"Country": "France", "CountryCode": "FR", "DistrictCode": "BRE"},
        **{"Latitude": "48.39", "Longitude": "-4"},
    }


def test_ip_in_a_provider_database(database):
    entry = database("GeoLite2-ASN", {"autonomous_system_organization": "Example"})
    record, _ = one({"ip": "192.0.2.1"}, **entry, key_as_prefix=True)
    assert (record["ip_Isp"], record["ip_Country"]) == ("Example", "N/A")


def test_ip_that_is_unknown_ambiguous_or_invalid(database):
    entry = database("GeoIP2-City", PLACE | {"subdivisions": PLACE["subdivisions"] * 2})
    record, _ = one({"ip": "192.0.2.1"}, **entry)
    assert (record["Country"], record["Region"]) == ("法国", "")
    record, error = one({"ip": "198.51.100.1"}, **entry)
    assert (record["Country"], error) == ("", None)
    for address in ("nope", "1", "192.0.2"):
        record, error = one({"ip": address}, **entry)
        assert (record, "IPv4 or IPv6" in error) == ({"ip": address}, True)
    assert one({"ip": "x"}, **entry, transform_at="server") == ({"ip": "x"}, None)


def test_ip_refuses_another_kind_of_database(database):
    with pytest.raises(ToolkitError, match="is a GeoIP2-Domain database"):
        apply([], [database("GeoIP2-Domain", {"domain": "example.com"})])


@pytest.mark.parametrize("content", [None, b"", b"{not it", b'{"a": 1}'])
@pytest.mark.parametrize(
    ("kind", "option"),
    [("IP", "data_path"), ("UserAgent", "regex_yml_path"), ("mapreplace", "map_file")],
)
def test_a_missing_or_broken_file_is_named(tmp_path, kind, option, content):
    path = tmp_path / "lookup.json"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ToolkitError, match=r"lookup\.json"):
        apply([], [{"type": kind, "key": "a", option: str(path)}])


def test_a_map_file_may_have_spaces_and_a_byte_order_mark(tmp_path):
    (path := tmp_path / "map.json").write_text('{"très bon": "very good"}', encoding="utf-8-sig")
    entry = {"type": "mapreplace", "key": "a", "map_file": str(path)}
    assert one({"a": "très bon"}, **entry) == ({"a": "very good"}, None)
    assert one({"a": "très bon"}, **entry, map="x y") == ({"a": "très bon"}, None)


def test_user_agent():
    record, _ = one({"ua": IPHONE}, type="UserAgent", key="ua")
    assert record == {
        **{"ua": IPHONE, "UA_Family": "Mobile Safari", "UA_Major": "16", "UA_Minor": "5"},
        **{"UA_OS_Family": "iOS", "UA_OS_Major": "16", "UA_OS_Minor": "5", "UA_OS_Patch": "1"},
        **{"UA_Device_Family": "iPhone", "UA_Device_Brand": "Apple", "UA_Device_Model": "iPhone"},
    }
    record, _ = one({"ua": "?"}, type="UserAgent", key="ua", os="false", device=False)
    assert record == {"ua": "?", "UA_Family": "Other"}
    for text in (" ", "x" * 2001):
        assert "empty, or longer" in one({"ua": text}, type="UserAgent", key="ua")[1]


def test_user_agent_with_own_rules(tmp_path):
    rules = "user_agent_parsers: [{regex: '(Till)/(\\d+)'}]\nos_parsers: []\ndevice_parsers: []"
    (path := tmp_path / "rules.yaml").write_text(rules, encoding="utf-8")
    record, _ = one({"ua": "Till/3"}, type="UserAgent", key="ua", regex_yml_path=str(path))
    assert (record["UA_Family"], record["UA_Major"]) == ("Till", "3")


def script(code, **options):
    text = base64.urlsafe_b64encode(quote(code).encode()).decode()
    return {"type": "script", "new": "out", "interpreter": sys.executable, "script": text} | options


def test_a_script_needs_the_caller_s_consent(tmp_path):
    entry = script(f"open({str(tmp_path / 'ran')!r}, 'w')", allow_scripts=True)
    with pytest.raises(ToolkitError, match="allow_scripts=True"):
        apply([{}], {"transforms": [entry], "allow_scripts": True})
    assert not (tmp_path / "ran").exists()


def test_a_script_gets_its_arguments_as_they_are(tmp_path):
    code = "import sys; print(sys.argv[1:], end=' ')"
    (path := tmp_path / "echo.py").write_text(code, encoding="utf-8")
    for entry in (script(code), script("", scriptpath=str(path))):
        record, _ = one({"a": "$HOME; *", "b": {"c": "-x"}}, **entry, key="a, b.c")
        assert record["out"] == "['$HOME; *', '-x'] "


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (script("raise SystemExit('broke')"), "status 1. broke"),
        (script("import time; time.sleep(60)", timeout=0.2), "timed out"),
        (script("pass", interpreter="no-such-program"), "cannot start"),
    ],
)
def test_a_failed_run_is_written_and_counted(entry, message):
    record, error = one({}, **entry)
    assert list(record) == ["out_error"]
    assert message in record["out_error"]
    assert message in error


def test_a_script_does_not_run_without_its_arguments():
    assert one({"a": 1}, **script("pass", key="a")) == ({"a": 1}, "item 1: 'a' holds 1, not text")
