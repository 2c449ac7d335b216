"""The types of API source: those that make one request, and those that follow pages."""

import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, ClassVar

import httpx2
import jmespath

from toolkit.config import scrub
from toolkit.errors import ToolkitError, warn
from toolkit.files import atomic_write
from toolkit.sources.client import ApiClient
from toolkit.sources.loading import flatten
from toolkit.sources.settings import Paging, ResponseMap, Source

Pages = Iterator[tuple[Any, bool]]
TYPES: dict[str, type["SourceExtractor"]] = {}
# An API that gives a new link each time may repeat a page, usually an empty one. After this many
# repeats we take it to be looping.
MAX_ALIKE_PAGES = 50
_FIRST = {"offset": 0, "page": 1}
_NEXT = re.compile(r"(?i)(?:next(?:[-_]?(?:page|link|url|uri|href|cursor|token))*|has_?more)$")


class SourceExtractor:
    """The base class for a kind of API source.

    To add your own, subclass it and write `extract`. The name of your class can then be used as a
    `type` in the catalogue. `self.source` is the source's config, and `self.url` is the address of
    its first request, with its parameters.

    Example:
        class North(toolkit.sources.SourceExtractor):
            def extract(self):
                yield self.get_json(params={"region": "north"}), True
    """

    formats: ClassVar[tuple[str, ...]] = ("json", "csv", "xlsx", "zip")
    response: httpx2.Response

    def __init_subclass__(cls) -> None:
        TYPES[cls.__name__] = cls

    def __init__(self, source: Source, client: ApiClient, next_path: Callable[[], Path]) -> None:
        self.source, self.url, self.response_map = source, client.url, source.response_map
        self._client, self._next_path = client, next_path

    @classmethod
    def check(cls, source: Source) -> None:
        """Refuse a config that this type cannot run. Called when the catalogue is loaded."""
        if source.format not in cls.formats:
            raise ToolkitError(f"the key 'format' is {source.format}, which needs a FileExtractor.")

    def extract(self) -> Pages:
        """Yield `payload, is_last` for each page of the API's response. Subclasses implement this.

        `payload` is the page's content: JSON data, bytes or a file.
        """
        raise ToolkitError(f"{type(self).__name__} needs a method `extract` that yields its pages.")

    def get_json(
        self, url: str | httpx2.URL | None = None, params: Mapping[str, Any] | None = None
    ) -> Any:
        """Request JSON, with the source's headers, throttle and retries.

        Args:
            url: An address or a path; by default the source's own.
            params: Query parameters to add or replace.

        Example:
            def extract(self):
                yield self.get_json(params={"region": "north"}), True
        """
        target = self.url.join(url) if url else self.url
        body = io.BytesIO()
        self.response = self._client.download(
            target.copy_merge_params(params) if params else target, body
        )
        return parse_json(body.getvalue())

    def get_file(self, url: str | httpx2.URL | None = None) -> Path:
        """Download a file to disk, and return its path for `extract` to yield as the next page.

        Args:
            url: An address or a path; by default the source's own.

        Example:
            def extract(self):
                yield self.get_file("/exports/2026.csv"), True
        """
        with atomic_write(self._next_path()) as draft, draft.open("wb") as file:
            self.response = self._client.download(self.url.join(url) if url else self.url, file)
        return self._next_path()

    def rows(self, payload: Any) -> list[Any]:
        """Return the list of rows in one page of JSON."""
        place = self.response_map.data or "@"
        if (found := find(place, payload)) is None:
            keys = f", whose keys are {list(payload)[:20]}" if isinstance(payload, dict) else ""
            raise ToolkitError(
                f"There are no rows at {place!r} in the API's reply{keys}. "
                "Set response_map.data to where they are."
            )
        return found if isinstance(found, list) else [found]


class FileExtractor(SourceExtractor):
    def extract(self) -> Pages:
        yield self.get_file(), True


class JsonExtractor(SourceExtractor):
    formats = ("json",)

    def extract(self) -> Pages:
        payload = self.get_json()
        if (more := self.promises_more(payload)) is None:
            more = bool(find(self.response_map.next, payload))
        total = find(self.response_map.total, payload)
        if more or (total and len(self.rows(payload)) < int(total)):
            raise ToolkitError(
                "The API has more rows, according to the source's response_map, but a "
                "JsonExtractor reads one page. Change the type to PagedJsonExtractor, and add "
                "a 'paging' key."
            )
        if sign := _sign_of_more(self.response, payload):
            warn(f"{self.url.path} has more pages ({sign}). A PagedJsonExtractor reads them all.")
        yield payload, True

    def promises_more(self, payload: Any) -> bool | None:
        """Whether the API says that more pages follow. None if it does not say."""
        for place, means in [
            (self.response_map.is_last, False),
            (self.response_map.has_more, True),
        ]:
            if (flag := find(place, payload)) is not None:
                return (str(flag).lower() not in ("false", "0", "")) == means
        return None


def find(expression: str | None, payload: Any) -> Any:
    return jmespath.search(expression, payload) if expression else None


def parse_json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        start = scrub(body[:10_000].decode(errors="replace"))[:100]
        raise ToolkitError(
            f"The API's reply is not JSON; it starts with {start!r}. Check the endpoint and the "
            "format."
        ) from None


class OpenDataSoftExtractor(JsonExtractor):
    def extract(self) -> Pages:
        self.response_map = ResponseMap(data=self.response_map.data or "results")
        grouped = "group_by" in self.url.params
        window, largest = (20_000, 20_000) if grouped else (10_000, 100)
        wanted = int(self.url.params.get("limit", 0))
        size = min(wanted, largest) if wanted > 0 else 100
        read, is_last = 0, False
        while not is_last:
            limit = min(size, window - read)
            payload = self.get_json(params={"limit": limit, "offset": read})
            count = len(self.rows(payload))
            read += count
            # The total of a grouped query cannot be relied on.
            total = None if grouped else find("total_count", payload)
            is_last = count < limit if total is None else read >= total or not count
            if not is_last and max(read + 1, total or 0) > window:
                raise ToolkitError(
                    f"The query has {f'{total:,}' if total else 'too many'} rows, and the service "
                    f"pages through {window:,} at most. Narrow it with `where`, or read its "
                    "/exports/csv endpoint with a FileExtractor."
                )
            _check_whole(read, total if is_last else None)
            yield payload, is_last


class PagedJsonExtractor(JsonExtractor):
    """Reads a JSON API page by page, in the way that the source's `paging` setting describes.

    It either reads every page or raises an error, so that rows are never missed in silence.
    """

    own_paging: ClassVar[Paging | None] = None

    @classmethod
    def check(cls, source: Source) -> None:
        super().check(source)
        paging, places = cls.own_paging or source.paging, source.response_map
        if not paging:
            raise ToolkitError("the key 'paging' is missing. Add it, as in paging: {style: link}.")
        if paging.style in ("link", "cursor") and not (places.next or cls.own_paging):
            raise ToolkitError(
                "the key 'response_map.next' is missing. It says where to find the next page."
            )
        # If pages count from 0 and we start at 1, only a total would reveal the missing page.
        if paging.style == "page" and paging.first is None and not places.total:
            raise ToolkitError(
                "the key 'paging.first' is missing. Give the first page's number: 0 or 1."
            )

    def extract(self) -> Pages:
        paging = self.own_paging or self.source.paging
        assert paging
        self.style, self.param = paging.style, paging.param or paging.style
        if self.style in _FIRST and self.param not in self.url.params:
            first = _FIRST[self.style] if paging.first is None else paging.first
            self.url = self.url.copy_add_param(self.param, first)
        self.read = 0
        self.asked = set[httpx2.URL]()
        alike = Counter[int]()
        url: httpx2.URL | None = self.url
        while url is not None:
            self.asked.add(url)
            payload = self.fetch(url)
            rows = self.rows(payload)
            self.read += len(rows)
            content = hash(repr(rows))
            alike[content] += 1
            if alike[content] > (1 if self.style in _FIRST else MAX_ALIKE_PAGES):
                raise ToolkitError(
                    "The API keeps sending the same rows. Check paging.param, or say how to tell "
                    "the last page in response_map (is_last, has_more or total)."
                )
            url = self.following(payload, self.link(url, payload, rows))
            yield payload, url is None

    def fetch(self, url: httpx2.URL) -> Any:
        return self.get_json(url)

    def total(self, payload: Any) -> int | None:
        place = self.response_map.total
        total = find(place, payload)
        if total is None and place and self.read and len(self.asked) == 1:
            raise ToolkitError(
                f"The API's reply has nothing at {place!r}. Check response_map.total."
            )
        return None if total is None else int(total)

    def link(self, url: httpx2.URL, payload: Any, rows: list[Any]) -> httpx2.URL | None:
        if self.style in _FIRST:
            position = int(url.params[self.param]) + (1 if self.style == "page" else len(rows))
            return url.copy_set_param(self.param, position) if rows else None
        target = find(self.response_map.next, payload)
        if self.style == "link_header":
            target = self.response.links.get("next", {}).get("url")
        if target is None or target is False or target == "":
            return None
        if self.style == "cursor":
            return url.copy_set_param(self.param, target)
        return self.response.url.join(target)

    def following(self, payload: Any, link: httpx2.URL | None) -> httpx2.URL | None:
        """Return the URL of the next page to request, or None if this page was the last.

        `payload` is this page's JSON, and `link` is the candidate for the next URL, if there is
        one. Raises `ToolkitError` if the link leads to a page that was already read, or if the API
        seems to have more rows than its pages gave.
        """
        more, total = self.promises_more(payload), self.total(payload)
        counted = self.style in _FIRST and total is not None and self.read >= total
        if link is not None and (more or (more is None and not counted)):
            if link in self.asked:
                raise ToolkitError(
                    "The API links to a page that was already read. Check response_map.next."
                )
            return link
        if more:
            raise ToolkitError(
                "The API has more rows, but gives no next page. Check response_map.next."
            )
        if self.url.params.get(self.param, "0") in ("0", "1"):
            _check_whole(self.read, total)
        is_unproven = self.read and more is None and total is None and len(self.asked) == 1
        if is_unproven and (sign := _sign_of_more(self.response, payload, self.response_map.next)):
            raise ToolkitError(
                f"Only one page was found, but the API has {sign}. "
                "Check paging.style and response_map.next."
            )
        return None


class MelodiExtractor(PagedJsonExtractor):
    own_paging = Paging(style="link", param="page")

    def extract(self) -> Pages:
        if "?" not in self.source.endpoint and "page" not in self.url.params:
            self.url = self.url.copy_add_param("page", 1)
        own = ResponseMap(data="observations", next="paging.next", is_last="paging.isLast")
        self.response_map = own.model_copy(update=self.response_map.model_dump(exclude_none=True))
        return super().extract()

    def fetch(self, url: httpx2.URL) -> Any:
        payload = self.get_json(url)
        # If the request names no page, the service may return only a link to the first page.
        unnamed = len(self.asked) == 1 and "page" not in url.params
        if unnamed and find("paging && keys(paging)", payload) == ["first"]:
            return self.get_json(payload["paging"]["first"])
        return payload

    def rows(self, payload: Any) -> list[Any]:
        # The service returns its reference lists as a plain JSON list, with no paging.
        bare = isinstance(payload, list) and not self.source.response_map.data
        return list(payload) if bare else super().rows(payload)

    def total(self, payload: Any) -> int | None:
        # maxResult=0 asks for the count alone.
        return find("paging.count", payload) if self.read else None


def _check_whole(read: int, total: int | None) -> None:
    if total and read < total:
        raise ToolkitError(
            f"The pages ended after {read:,} of {total:,} rows. "
            "Try again, check response_map and paging, or narrow the query."
        )


def _sign_of_more(response: httpx2.Response, payload: Any, sought: str | None = None) -> str:
    """Look for a sign that an API response has a next page, for use in an error message.

    Returns the name of the JSON key or HTTP header that suggests so, or "" if there is none.
    `sought` is the configured key of the next link, and keys spelled like it count too. Lists are
    not searched, so a value inside a row cannot be mistaken for a link.
    """
    name = (sought or "").rpartition(".")[2]
    for path, value in flatten(payload).items() if isinstance(payload, dict) else ():
        keys = path.split(".")
        if value and (any(map(_NEXT.search, keys)) or get_close_matches(name, keys[-1:], 1, 0.8)):
            return repr(path)
    return "a Link header" if "next" in response.links else ""
