import logging
import time
import traceback
from email.utils import formatdate
from itertools import pairwise

import pytest

from tests.sources.api import DROPPED, Reply, melodi
from toolkit import ToolkitError
from toolkit.sources import client

SECRET = "hush/hush+4711"
WITH_KEY = {"headers": {"X-Key": "${KEY}"}, "extract_params": {"apikey": "${KEY}"}}


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("KEY", SECRET)


def gaps(api):
    return [later.time - earlier.time for earlier, later in pairwise(api.requests)]


def test_an_api_on_this_machine_is_not_called_through_a_proxy(api, catalog, proxy):
    catalog().read("shop.a")
    assert (len(api.requests), proxy.seen) == (1, [])


def test_headers_are_laid_over_the_apis(api, catalog):
    defaults = {"default_headers": {"Accept": "text/csv", "X-A": "api", "X-B": 2}}
    catalog(api_keys=defaults, headers={"x-a": "source"}).read("shop.a")
    catalog().read("shop.a")
    first, second = (request.headers for request in api.requests)
    assert (first["accept"], first.get_all("x-a"), first["x-b"]) == ("text/csv", ["source"], "2")
    assert second["accept"] == "application/json"


def test_an_endpoints_own_query_is_sent_with_extract_params(api, catalog):
    source = catalog(endpoint="/rows?f=a,b&inline", extract_params={"x": 1})
    source.read("shop.a")
    source.read("shop.a", {"y": 2})
    assert api.requests[0].path == "/rows?f=a,b&inline&x=1"
    assert api.requests[1].query == {"f": "a,b", "x": "1", "y": "2"}


def test_run_time_values_arrive_as_values(api, catalog):
    value = "${KEY} O'Brien \\ 100% &a=b #é %(x)s"
    catalog(extract_params={"q": "", "kept": 1, "gone": 1}).read(
        "shop.a", {"q": value, "gone": None}
    )
    assert api.requests[0].query == {"q": value, "kept": "1"}


def test_the_throttle_covers_two_sources_and_their_retries(api, catalog):
    api.answer, api.faults = melodi(30), {2: Reply(status=500), 4: DROPPED}
    report = catalog("MelodiExtractor", api_keys={"throttle": 600}).extract_all()
    assert list(report["pages"]) == [3, 3]
    # A busy server may note one arrival late, which shortens the next gap but not the sum.
    assert len(gaps(api)) == 7 and sum(gaps(api)) > 0.65 and sorted(gaps(api))[2] > 0.09


def test_three_attempts_with_a_growing_pause(api, catalog, monkeypatch):
    monkeypatch.setattr(client, "FIRST_PAUSE", 0.05)
    api.always(Reply("down for repair", 502))
    with pytest.raises(ToolkitError, match=r"HTTP 502.*down for repair.*3 attempts"):
        catalog().read("shop.a")
    first, second = gaps(api)
    assert first >= 0.05 and second >= 0.1


@pytest.mark.parametrize(
    "header", [lambda: 0.3, lambda: formatdate(time.time() + 1.5, usegmt=True)]
)
def test_retry_after_is_honoured(api, catalog, header):
    source = catalog()
    api.faults = {1: Reply(status=429, headers={"Retry-After": header()})}
    source.read("shop.a")
    assert gaps(api)[0] >= 0.3


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply(status=404), "HTTP 404"),
        (Reply(status=401), "key and headers"),
        (Reply({"limit_time_unit": "day", "reset_time": "2027-01-01"}, 429), "after 2027-01-01"),
        (Reply(status=429, headers={"Retry-After": 3600}), "wait 3,600 s"),
        (Reply(b"<html>"), "not JSON"),
    ],
)
def test_what_waiting_cannot_mend_is_asked_once(api, catalog, reply, message):
    api.always(reply)
    with pytest.raises(ToolkitError, match=message):
        catalog().read("shop.a")
    assert len(api.requests) == 1


def test_a_redirect_loop_is_an_error(api, catalog):
    api.always(Reply(status=302, headers={"Location": "/rows"}))
    with pytest.raises(ToolkitError, match="redirects too many times"):
        catalog().read("shop.a")


def redirect(url):
    return Reply(status=302, headers={"Location": url})


def next_link(url):
    return {"observations": [], "paging": {"next": url}}


@pytest.mark.parametrize("pointer", [redirect, next_link])
def test_headers_stay_with_the_apis_host(api, elsewhere, catalog, pointer):
    api.faults = {1: pointer("/moved"), 2: pointer(f"{elsewhere.url}/rows")}
    elsewhere.always({"observations": [{"id": 1}]})
    assert len(catalog("MelodiExtractor", **WITH_KEY).read("shop.a")) == 1
    assert [request.headers["x-key"] for request in api.requests] == [SECRET, SECRET]
    assert "hush" not in f"{elsewhere.requests[0].headers}{elsewhere.requests[0].path}"


@pytest.mark.parametrize("pointer", [redirect, next_link])
def test_a_link_that_would_carry_a_secret_away_is_refused(api, elsewhere, catalog, pointer):
    api.answer = lambda request: pointer(elsewhere.url + request.path)
    with pytest.raises(ToolkitError, match="another host"):
        catalog("MelodiExtractor", **WITH_KEY).read("shop.a")
    assert not elsewhere.requests


@pytest.mark.parametrize("keys", [WITH_KEY, {"endpoint": "/rows?page=1&apikey=${KEY}"}])
def test_an_echoed_secret_reaches_no_file_message_or_log(api, catalog, saved, caplog, keys):
    caplog.set_level(logging.DEBUG)
    api.answer = melodi(50)
    api.faults = {3: Reply(f"{'.' * 290} {SECRET} is wrong", 403, {"X-Echo": SECRET})}
    source = catalog("MelodiExtractor", **keys)
    with pytest.raises(ToolkitError) as failure:
        source.read("shop.a")
    assert [request.query["apikey"] for request in api.requests] == [SECRET] * 3
    files = "".join(path.read_text(encoding="utf-8") for path in saved.iterdir())
    assert "apikey=${KEY}" in files and "apikey=${KEY}" in caplog.text
    shown = files + caplog.text + repr(source) + "".join(traceback.format_exception(failure.value))
    assert "hush" not in shown


def test_a_key_typed_into_the_config_is_not_saved(catalog, metadata):
    catalog(headers={"Authorization": "Bearer typed"}).read("shop.a")
    assert metadata()["model"]["headers"] == {"Authorization": "***"}


def test_a_missing_variable_is_named_before_any_request(api, catalog):
    source = catalog(headers={"X-Key": "${NOT_SET}"})
    with pytest.raises(ToolkitError, match=r"shop\.a: .*NOT_SET is not set"):
        source.read("shop.a")
    assert not api.requests


def test_a_filter_in_both_places_is_sent_twice_unless_the_caller_sets_it(api, catalog):
    source = catalog(endpoint="/rows?refine=a", extract_params={"refine": "b"})
    source.read("shop.a")
    source.read("shop.a", {"refine": "c"})
    assert [r.path for r in api.requests] == ["/rows?refine=a&refine=b", "/rows?refine=c"]


@pytest.mark.parametrize(
    "limit",
    [
        Reply({"message": "You have exceeded a secondary rate limit"}, 403),
        Reply("", 403, {"Retry-After": 0}),
        Reply("", 403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1_700_000_000}),
    ],
)
def test_a_403_that_is_a_rate_limit_is_asked_again(api, catalog, limit):
    api.always([{"id": 1}])
    api.faults = {1: limit}
    assert len(catalog().read("shop.a")) == 1


def test_a_limit_is_waited_out_until_its_reset(api, catalog):
    reset = int(time.time())
    api.faults = {1: Reply("", 403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": reset})}
    catalog().read("shop.a")
    assert time.time() >= reset + 0.99
    api.faults = {3: Reply("", 403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 86_400})}
    with pytest.raises(ToolkitError, match="wait 86,401 s"):
        catalog().read("shop.a")
