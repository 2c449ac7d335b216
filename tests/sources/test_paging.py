import pytest

from tests.sources.api import CUT_SHORT, DROPPED, Reply, melodi, numbered, opendatasoft
from toolkit import ToolkitError, ToolkitWarning

MELODI, ODS, PAGED = "MelodiExtractor", "OpenDataSoftExtractor", "PagedJsonExtractor"


def ids(catalog):
    return list(catalog.read("shop.a").get("id", []))


@pytest.mark.parametrize("total", [0, 1, 100, 101, 457])
@pytest.mark.parametrize(("kind", "service"), [(MELODI, melodi), (ODS, opendatasoft)])
def test_no_row_is_lost_or_doubled_through_faults(api, catalog, kind, service, total):
    api.answer = service(total)
    api.faults = {1: Reply(status=429), 3: DROPPED, 4: CUT_SHORT, 6: Reply(status=503), 8: DROPPED}
    assert ids(catalog(kind, extract_params={"maxResult": 100})) == list(range(total))


def test_melodi_names_the_first_page_and_follows_links_as_given(api, catalog):
    api.answer = melodi(0)
    api.faults = {1: {"observations": [{"id": 1}], "paging": {"next": f"{api.url}/n?b=%2f&a"}}}
    ids(catalog(MELODI, extract_params={"GEO": ["COM", "DEP"], "totalCount": True}))
    paths = [request.path for request in api.requests]
    assert paths == ["/rows?GEO=COM&GEO=DEP&totalCount=true&page=1", "/n?b=%2f&a"]


def test_melodi_is_whole_when_the_endpoint_names_no_page(api, catalog):
    api.answer = melodi(25)
    assert ids(catalog(MELODI, endpoint="/rows?maxResult=10")) == list(range(25))
    assert api.requests[0].path == "/rows?maxResult=10"


def test_melodi_is_whole_when_told_only_where_the_rows_are(api, catalog):
    api.answer = melodi(25)
    assert ids(catalog(MELODI, response_map={"data": "observations"})) == list(range(25))


def test_melodi_reads_a_bare_list(api, catalog):
    api.always([{"id": 7}])
    assert ids(catalog(MELODI)) == [7]


def test_is_last_beats_a_next_link(api, catalog):
    api.always({"observations": [{"id": 1}], "paging": {"isLast": True, "next": "/more"}})
    assert ids(catalog(MELODI)) == [1]


@pytest.mark.parametrize(
    ("paging", "message"),
    [
        (lambda request: {"next": request.link(page=2)}, "already read"),
        (lambda request: {"isLast": False}, "gives no next page"),
        (lambda request: {"count": 9}, "ended after 1 of 9 rows"),
        (lambda request: {"next": request.link(at=request.time)}, "keeps sending the same rows"),
    ],
)
def test_broken_paging_is_an_error(api, catalog, metadata, paging, message):
    api.answer = lambda request: {"observations": [{"id": 1}], "paging": paging(request)}
    with pytest.raises(ToolkitError, match=f"Source shop.a: .*{message}"):
        ids(catalog(MELODI))
    assert not metadata()["complete"]


def test_opendatasoft_fits_the_last_request_to_the_window(api, catalog):
    api.answer = opendatasoft(10_000)
    assert ids(catalog(ODS, extract_params={"limit": 99})) == list(range(10_000))
    assert api.requests[-1].query == {"limit": "1", "offset": "9999"}


def test_opendatasoft_refuses_at_once_what_it_cannot_finish(api, catalog):
    api.answer = opendatasoft(10_001)
    with pytest.raises(ToolkitError, match=r"10,001 rows.*/exports/csv"):
        ids(catalog(ODS, extract_params={"limit": 500}))
    assert len(api.requests) == 1


def test_groups_are_read_until_a_short_page(api, catalog):
    groups = catalog(ODS, endpoint="/rows?group_by=id&limit=6000")
    api.answer = opendatasoft(12_000)
    assert ids(groups) == list(range(12_000))
    api.answer = opendatasoft(20_001)
    with pytest.raises(ToolkitError, match="too many rows"):
        ids(groups)


def test_opendatasoft_that_ends_before_its_total_is_an_error(api, catalog):
    api.answer, api.faults = opendatasoft(150), {2: {"total_count": 150, "results": []}}
    with pytest.raises(ToolkitError, match="ended after 100 of 150 rows"):
        ids(catalog(ODS))


@pytest.mark.parametrize(
    ("more", "headers", "sign"),
    [
        ({"links": {"next": "/2"}}, {}, "'links.next'"),
        ({"_links": {"next": {"href": "/2"}}}, {}, "'_links.next.href'"),
        ({"@odata.nextLink": "/2"}, {}, "'@odata.nextLink'"),
        ({"nextPageToken": "b"}, {}, "'nextPageToken'"),
        ({"meta": {"has_more": True}}, {}, "'meta.has_more'"),
        ({}, {"Link": '</2>; rel="next"'}, "a Link header"),
    ],
)
def test_a_next_page_in_another_place_is_an_error(api, catalog, more, headers, sign):
    api.always(Reply({"rows": [{"id": 1}], **more}, headers=headers))
    keys = {"paging": {"style": "link"}, "response_map": {"data": "rows", "next": "paging.next"}}
    with pytest.raises(ToolkitError, match=f"the API has {sign}"):
        ids(catalog(PAGED, **keys))
    with pytest.warns(ToolkitWarning, match="has more pages"):
        assert ids(catalog(**keys)) == [1]
    whole = {"rows": [{"id": 1, "next": 2}], "links": {"next": None}, "next_update": "May"}
    api.always(whole)
    assert ids(catalog(PAGED, **keys)) == [1]


def help_desk(request):
    """25 tickets, 10 at a time, by every kind of paging at once."""
    start = int(request.query.get("from", 0)) + 10 * (int(request.query.get("p", 1)) - 1)
    after = start + 10 if start + 10 < 25 else None
    link = after and f"/rows?from={after}"
    body = {"tickets": numbered(start, start + 10, 25), "after": after, "link": link, "count": 25}
    body |= {"always": start + 10, "more": bool(after)}
    return Reply(body, headers={"Link": f'<{link}>; rel="next"'} if after else {})


@pytest.mark.parametrize(
    ("paging", "response_map", "requests"),
    [
        ({"style": "link"}, {"next": "link"}, 3),
        ({"style": "link_header"}, {}, 3),
        ({"style": "cursor", "param": "from"}, {"next": "after", "total": "count"}, 3),
        ({"style": "cursor", "param": "from"}, {"next": "always", "has_more": "more"}, 3),
        ({"style": "offset", "param": "from"}, {}, 4),
        ({"style": "offset", "param": "from"}, {"total": "count"}, 3),
        ({"style": "page", "param": "p", "first": 1}, {}, 4),
        ({"style": "page", "param": "p", "first": 1}, {"is_last": "!more"}, 3),
    ],
)
def test_each_style_of_paging(api, catalog, paging, response_map, requests):
    api.answer, api.faults = help_desk, {2: DROPPED}
    desk = catalog(PAGED, paging=paging, response_map={"data": "tickets"} | response_map)
    assert ids(desk) == list(range(25))
    assert len(api.requests) == requests + 1


@pytest.mark.parametrize(
    ("paging", "response_map", "message"),
    [
        ({"style": "page", "param": "typo", "first": 1}, {}, "same rows. Check paging.param"),
        ({"style": "page", "param": "p"}, {}, "'paging.first' is missing"),
        ({"style": "cursor", "param": "from"}, {"next": "aftr"}, "the API has 'after'"),
        ({"style": "cursor", "param": "typo"}, {"next": "after"}, "already read"),
        ({"style": "link"}, {"next": "typo", "total": "count"}, "10 of 25 rows"),
        ({"style": "page", "param": "p"}, {"total": "typo"}, "nothing at 'typo'"),
        ({"style": "link_header"}, {"data": "typo"}, "no rows at 'typo'.*'tickets'"),
    ],
)
def test_a_wrong_name_gives_no_short_table(api, catalog, paging, response_map, message):
    api.answer = help_desk
    with pytest.raises(ToolkitError, match=message):
        ids(catalog(PAGED, paging=paging, response_map={"data": "tickets"} | response_map))


@pytest.mark.parametrize(
    ("key", "short", "whole"),
    [("total", 30, 1), ("has_more", True, False), ("is_last", False, True), ("next", "b", None)],
)
def test_one_request_is_no_short_table_where_the_config_can_tell(api, catalog, key, short, whole):
    sources = catalog(response_map={"data": "rows", key: "x"})
    api.always({"rows": [{"id": 0}], "x": whole})
    assert ids(sources) == [0]
    api.always({"rows": [{"id": 0}], "x": short})
    with pytest.raises(ToolkitError, match=r"has more rows.*PagedJsonExtractor"):
        ids(sources)
