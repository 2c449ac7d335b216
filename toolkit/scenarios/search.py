"""Elasticsearch and OpenSearch, which share the search API that is used here."""

import re
import ssl
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import httpx2

from toolkit.config import scrub
from toolkit.errors import ToolkitError, check_number
from toolkit.scenarios.call import Call, Function, SourceType
from toolkit.scenarios.injection import escaped, plain
from toolkit.scenarios.rows import Row, Rows
from toolkit.scenarios.shapes import Shape, names

PAGE_SIZE = 1000
TIMEOUT = 300


def _search(call: Call) -> Rows:
    body = {"size": PAGE_SIZE, "fields": ["*"], "_source": False, "track_total_hits": True}
    body |= plain(_escape(call.filled))
    del body["index"]
    check_number("size, the number of hits on a page,", body["size"], least=1)
    with _client(call) as client:
        return Rows(map(_row, _hits(call, client, _path(call.filled["index"]), body)))


def _hits(call: Call, client: httpx2.Client, path: str, body: dict[str, Any]) -> Iterator[Any]:
    page = _ask(client, path, body)
    total, count = page.get("total") or 0, 0
    while True:
        yield from page["hits"]
        count += len(page["hits"])
        if len(page["hits"]) < body["size"] or not (last := page["hits"][-1].get("sort")):
            break
        if last == body.get("search_after"):
            raise ToolkitError("The server sent the same page twice. Check the query's sort.")
        call.context.check_going()
        body = body | {"search_after": last, "track_total_hits": False}
        page = _ask(client, path, body)
    if count < (total := total["value"] if isinstance(total, dict) else total):
        raise ToolkitError(
            f"Only {count:,} of {total:,} hits could be paged through. Give the query a sort "
            "that ends with a field that no two documents share."
        )


def _ask(client: httpx2.Client, path: str, body: dict[str, Any]) -> dict[str, Any]:
    try:
        response = client.post(path, json=body)
    except httpx2.TransportError as error:
        raise ToolkitError(f"Cannot reach {client.base_url}: {error}. Check the source.") from None
    if not response.is_success:
        excerpt = " ".join(scrub(response.text).split())[:500]
        raise ToolkitError(f"The search was answered with HTTP {response.status_code}: {excerpt}")
    answer = response.json()
    if answer.get("timed_out") or answer.get("_shards", {}).get("failed"):
        raise ToolkitError("The search timed out or failed on some shards. Try again.")
    return dict(answer["hits"])


def _row(hit: dict[str, Any]) -> Row:
    fields = hit.get("fields", {}).items()
    unwrapped = {k: v[0] if isinstance(v, list) and len(v) == 1 else v for k, v in fields}
    return {"_id": hit["_id"]} | unwrapped


def _client(call: Call) -> httpx2.Client:
    settings = call.settings
    verify: ssl.SSLContext | bool = settings.get("verify_certs", True)
    if verify and "ca_certs" in settings:
        verify = ssl.create_default_context(cafile=call.path(settings["ca_certs"]))
    login = settings.get("username"), settings.get("password", "")
    return httpx2.Client(
        base_url=settings["url"],
        auth=(login[0], login[1]) if login[0] else None,
        headers={"authorization": f"ApiKey {settings['api_key']}"} if "api_key" in settings else {},
        verify=verify,
        timeout=TIMEOUT,
    )


def _path(index: Any) -> str:
    joined = ",".join(escaped(name, _one_index) for name in names("An index", index))
    if not joined.strip("."):
        raise ToolkitError(f"{joined!r} is not the name of an index.")
    return f"{quote(joined, safe=',*')}/_search"


def _one_index(value: str) -> str:
    # The server decodes the path before it looks for these.
    if re.search("[*,:]|^_all$|^$", value):
        raise ToolkitError(f"{value!r} would search other indexes. If that is meant, use type x.")
    return value


def _escape(node: Any, parent: str = "", key: str = "") -> Any:
    """Query strings and scripts are languages of their own. `node` is at `parent.key`."""
    if isinstance(node, list):
        return [_escape(item) for item in node]
    if isinstance(node, dict):
        return {name: _escape(value, key, name) for name, value in node.items()}
    match node, parent, key:
        case str(), "query_string" | "simple_query_string", "query":
            return escaped(node, _one_term)
        case (str(), "script", "source") | (str(), _, "script"):
            return escaped(node, _in_script)
    return node


def _in_script(value: str) -> str:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        raise ToolkitError(f"{value!r} would become code. Pass it in the script's params.")
    return value


def _one_term(value: str) -> str:
    if not value or value.startswith(("<", ">")):
        raise ToolkitError(f"A query_string cannot escape {value!r}. Use a term or match query.")
    return re.sub(r'[-+=&|!(){}\[\]^"~*?:\\/\s]|^(?=(?:AND|OR|NOT|TO)$)', r"\\\g<0>", value)


_LOGIN = {"username": str, "password": str, "api_key": str}
_QUERY = Shape(
    {"index": (str, list), "query": dict}, {"fields": list, "sort": (list, dict, str), "size": int}
)
SEARCH = SourceType(
    Shape({"url": str}, {**_LOGIN, "verify_certs": bool, "ca_certs": str}),
    {"generic_query": Function(_search, _QUERY)},
)
