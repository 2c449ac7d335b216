"""Against a stand-in, and also against the throw-away server at ROWSIGHT_TEST_SEARCH_URL if set."""

import os
import secrets
import ssl

import httpx2
import pytest
import trustme

from tests.scenarios.shelf import AWKWARD, TEXT, serving
from toolkit import ToolkitError

REAL = os.environ.get("ROWSIGHT_TEST_SEARCH_URL")
NAMES = [*filter(None, AWKWARD), "a OR name:*", "AND", "a<b=c"]
DOCUMENTS = [{"n": n, "name": name, "tags": ["a", "b"]} for n, name in enumerate(NAMES)]
ALL = {"query": {"match_all": {}}, "fields": ["n", "tags"], "size": 4}


def stand_in(request):
    body = request.body
    name = body["query"].get("term", {}).get("name")
    matching = [document for document in DOCUMENTS if name in (None, document["name"])]
    hits = [
        {"_id": str(d["n"]), "fields": {"n": [d["n"]], "tags": d["tags"]}}
        | ({"sort": [d["n"]]} if "sort" in body else {})
        for d in matching
        if [d["n"]] > body.get("search_after", [-1])
    ]
    return {"hits": {"total": {"value": len(matching)}, "hits": hits[: body["size"]]}}


@pytest.fixture(params=["stand-in", "real"] if REAL else ["stand-in"])
def index(request, shelf, server):
    """The name of an index of DOCUMENTS, in the source `search`."""
    name = f"rowsight-{secrets.token_hex(4)}"
    if request.param == "stand-in":
        server.answer = stand_in
        shelf.source("search", "elastic", url=server.url)
        yield name
        return
    shelf.source("search", "opensearch", url=REAL)
    with httpx2.Client(base_url=REAL, timeout=60) as client:
        mappings = {"properties": {"name": {"type": "keyword"}}}
        client.put(name, json={"mappings": mappings}).raise_for_status()
        for document in DOCUMENTS:
            client.put(f"{name}/_doc/{document['n']}", json=document).raise_for_status()
        client.post(f"{name}/_refresh")
        yield name
        client.delete(name)


def search(shelf, index, value="", **query):
    shelf.step("find", "search", "generic_query", {"index": index, **ALL, **query}, {"v": TEXT})
    return shelf.rows("find", {"v": value})


def test_a_server_on_this_machine_is_not_called_through_a_proxy(shelf, server, proxy):
    server.answer = stand_in
    shelf.source("search", "elastic", url=server.url)
    assert len(search(shelf, "any", sort=[{"n": "asc"}])) == len(NAMES)
    assert proxy.seen == []


def test_every_page_is_read(shelf, index):
    rows = search(shelf, index, sort=[{"n": "asc"}])
    assert rows == [{"_id": str(n), "n": n, "tags": ["a", "b"]} for n in range(len(NAMES))]


def test_a_text_too_long_for_the_index_is_read_whole(shelf, server):
    long = "word " * 100
    source = {"note": long, "tags": ["a", long], "by": {"bio": long}, "at": {"lat": "1"}}
    hit = {"_id": "1", "fields": {"tags": ["a"], "at": ["POINT"]}, "_source": source}
    hit["ignored_field_values"] = {"title.keyword": [long]}
    server.answer = lambda request: {"hits": {"total": 1, "hits": [hit]}}
    shelf.source("search", "elastic", url=server.url)
    [row] = search(shelf, "logs", fields=["*", {"field": "day", "format": "yyyy"}])
    whole = dict.fromkeys(["note", "by.bio", "title.keyword"], long)
    assert row == {"_id": "1", "at": "POINT", "tags": ["a", long], **whole}
    assert server.requests[0].body["_source"] == ["*", "day"]


def test_hits_beyond_reach_are_not_dropped_in_silence(shelf, index):
    with pytest.raises(ToolkitError, match=f"Only 4 of {len(NAMES)} hits"):
        search(shelf, index)


def test_a_value_finds_itself_alone(shelf, index):
    queries = [{"term": {"name": "%(v)s"}}]
    if shelf.library._source("search").type == "opensearch":
        queries += [{"query_string": {"query": text}} for text in ("name:%(v)s", 'name:"%(v)s"')]
    for query in queries:
        for n, name in enumerate(NAMES):
            assert [row["n"] for row in search(shelf, index, name, query=query)] == [n]


def test_a_value_is_one_term_of_a_query_string_and_never_code(shelf, server):
    shelf.source("search", "elastic", url=server.url)
    server.answer = stand_in
    search(shelf, "logs-*", "a OR b:*", query={"query_string": {"query": "x:%(v)s"}}, size=99)
    assert server.requests[0].body["query"] == {"query_string": {"query": r"x:a\ OR\ b\:\*"}}
    assert server.requests[0].path == "/logs-*/_search"
    with pytest.raises(ToolkitError, match="script's params"):
        search(shelf, "logs", "a", query={"script": {"script": {"source": "'%(v)s' == ''"}}})
    with pytest.raises(ToolkitError, match="would search other indexes"):
        search(shelf, "logs-%(v)s", "a,payroll")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("answer", "message"),
    [((403, {"error": "no entry"}), "HTTP 403.*no entry"), ({"timed_out": True}, "timed out")],
)
def test_a_refusal_or_a_partial_answer_fails(shelf, server, answer, message):
    shelf.source("search", "elastic", url=server.url)
    server.answer = lambda request: answer
    with pytest.raises(ToolkitError, match=message):
        search(shelf, "logs")


def test_certificates_are_checked_unless_told_otherwise(shelf):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(shelf.folder / "ca.pem")
    with serving(tls) as server:
        server.answer = stand_in
        shelf.source("search", "elastic", url=server.url)
        with pytest.raises(ToolkitError, match="CERTIFICATE_VERIFY_FAILED"):
            search(shelf, "logs")
        for setting in [{"ca_certs": "ca.pem"}, {"verify_certs": False}]:
            shelf.source("search", "elastic", url=server.url, api_key="abcd", **setting)
            assert len(search(shelf, "logs", size=99)) == len(NAMES)
        assert server.requests[0].headers["authorization"] == "ApiKey abcd"
