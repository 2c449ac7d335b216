"""The base of every source `type`, and the types that make one request."""

import io
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import httpx2
import jmespath

from toolkit.config import scrub
from toolkit.errors import ToolkitError
from toolkit.files import atomic_write
from toolkit.sources.archive import Archive
from toolkit.sources.client import Client
from toolkit.sources.settings import Source

Pages = Iterator[tuple[Any, bool]]
TYPES: dict[str, type["SourceExtractor"]] = {}


class SourceExtractor:
    """Subclass it and write `extract`; the class's name is then a `type` in the config.

    `source` is the source's config, and `url` its first request, parameters included.
    """

    formats: ClassVar[tuple[str, ...]] = ("json", "csv", "xlsx", "zip")
    response: httpx2.Response

    def __init_subclass__(cls) -> None:
        TYPES[cls.__name__] = cls

    def __init__(self, source: Source, client: Client, archive: Archive) -> None:
        self.source = source
        self.url = client.url
        self.response_map = source.response_map
        self._client = client
        self._archive = archive

    @classmethod
    def check(cls, source: Source) -> None:
        """Refuse a config that this type cannot run. Called when the catalogue is loaded."""
        if source.format not in cls.formats:
            raise ToolkitError(f"the key 'format' is {source.format}, which needs a FileExtractor.")

    def extract(self) -> Pages:
        """Yield `payload, is_last` for each page. A payload is JSON data, bytes or a file."""
        raise ToolkitError(f"{type(self).__name__} needs an `extract` generator.")

    def get_json(
        self, url: str | httpx2.URL | None = None, params: Mapping[str, Any] | None = None
    ) -> Any:
        """The JSON at `url` (default: the source's own), with `params` laid over its query."""
        target = self.url.join(url) if url else self.url
        body = io.BytesIO()
        self.response = self._client.download(
            target.copy_merge_params(params) if params else target, body
        )
        return parse_json(body.getvalue())

    def get_file(self, url: str | httpx2.URL | None = None) -> Path:
        """Stream the body at `url` to disk, as a payload for the next page."""
        with atomic_write(self._archive.next_path) as draft, draft.open("wb") as file:
            self.response = self._client.download(self.url.join(url) if url else self.url, file)
        return self._archive.next_path

    def rows(self, payload: Any) -> list[Any]:
        """The rows in a page of JSON."""
        place = self.response_map.data or "@"
        if (found := find(place, payload)) is None:
            keys = f", whose keys are {list(payload)[:20]}" if isinstance(payload, dict) else ""
            raise ToolkitError(
                f"There are no rows at {place!r} in the answer{keys}. "
                "Set response_map.data to where they are."
            )
        return found if isinstance(found, list) else [found]


class FileExtractor(SourceExtractor):
    def extract(self) -> Pages:
        yield self.get_file(), True


class JsonExtractor(SourceExtractor):
    formats = ("json",)

    def extract(self) -> Pages:
        yield self.get_json(), True


def find(expression: str | None, payload: Any) -> Any:
    return jmespath.search(expression, payload) if expression else None


def parse_json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        start = scrub(body[:10_000].decode(errors="replace"))[:100]
        raise ToolkitError(
            f"The answer is not JSON; it starts with {start!r}. Check the endpoint and the format."
        ) from None
