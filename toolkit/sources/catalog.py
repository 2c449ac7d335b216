"""The catalogue of API sources in a `datasources.yaml`: read one, or save it page by page."""

import hashlib
import json
import re
import shutil
import threading
from collections.abc import Container, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from pandas.api.types import is_list_like

from toolkit.config import blamed_on, choose, conceal, explain, read_config, validated
from toolkit.errors import ToolkitError, warn
from toolkit.files import StrPath, atomic_write
from toolkit.progress import progress_bar
from toolkit.sources.client import ApiClient
from toolkit.sources.extractors import TYPES, SourceExtractor, parse_json
from toolkit.sources.loading import from_records, read_file
from toolkit.sources.settings import Api, CatalogFile, Source

Params = Mapping[str, Any] | None
PARALLEL_SOURCES = 4
# Two reads of the same query would write to the same files, so one waits for the other.
_query_locks: dict[Path, threading.Lock] = {}
FORMAT_VERSION = 1
_CREDENTIAL = re.compile(r"authorization|cookie|api.?key|token|secret|password", re.IGNORECASE)
_TYPED_IN_QUERY = re.compile(rf"(?i)([?&][^=&]*(?:{_CREDENTIAL.pattern})[^=&]*=)(?!\$\{{)[^&]*")


class Page(NamedTuple):
    """One page of an API's response.

    `payload` is the parsed JSON. For a downloaded file, it is the path of that file.
    """

    payload: Any
    number: int
    is_last: bool
    path: Path


class Archive:
    """Saves the pages of one fetch to disk, with a metadata file that lists them."""

    def __init__(self, root: Path, name: str, source: Source, params: Mapping[str, Any]) -> None:
        self.name, self.source, self.params = name, source, params
        self._domain, _, self._short_name = name.partition(".")
        self.folder = root / self._domain
        if params:
            query = json.dumps(params, sort_keys=True, default=str).encode()
            self.folder /= f"{self._short_name}-{hashlib.sha256(query).hexdigest()[:16]}"
        self._pages: list[Page] = []

    def next_path(self) -> Path:
        return self.folder / f"{self.name}_{len(self._pages) + 1}.{self.source.format}"

    def save(self, pair: object, secret_names: Container[str]) -> Page:
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise ToolkitError(
                "The extractor's method `extract` must yield pairs: `yield payload, is_last`."
            )
        payload, is_last = pair
        page = Page(payload, len(self._pages) + 1, bool(is_last), self.next_path())
        if payload != page.path:
            with atomic_write(page.path) as draft:
                if isinstance(payload, Path):
                    shutil.copyfile(payload, draft)
                else:
                    draft.write_bytes(_encode(payload, secret_names))
        self._pages.append(page._replace(payload=None))
        older = re.compile(rf"{re.escape(self.name)}_\d+\.(json|csv|xlsx|zip)")
        for path in self.folder.iterdir() if page.number == 1 else ():
            if path != page.path and older.fullmatch(path.name):
                path.unlink(missing_ok=True)
        return page

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Keep the metadata file up to date around a `with` block that fetches pages.

        The fetch is marked incomplete before the block, so that a crash leaves a true record. After
        the block, the file says whether the fetch completed, and gives any error.
        """
        self._write_metadata(complete=False)
        try:
            yield
        except Exception as error:
            self._write_metadata(complete=False, error=explain(error))
            raise
        except BaseException:  # Interrupted, or the caller stopped asking for pages.
            self._write_metadata(complete=any(page.is_last for page in self._pages))
            raise
        self._write_metadata(complete=True)

    def _write_metadata(self, *, complete: bool, error: str | None = None) -> None:
        model = self.source.model_dump()
        model["endpoint"] = _TYPED_IN_QUERY.sub(r"\1***", self.source.endpoint)
        encoding = self.source.load_params.encoding or "utf-8"
        storage = {"location": str(self.folder), "format": self.source.format, "encoding": encoding}
        metadata = {
            "format_version": FORMAT_VERSION,
            "domain": self._domain,
            "source": self._short_name,
            "operation": "extract",
            "last_run_time": datetime.now(UTC).isoformat(timespec="seconds"),
            "last_processed_page": len(self._pages),
            "complete": complete,
            "errors": 1 if error else 0,
            "error": error,
            "model": model | {key: _masked(model[key]) for key in ("headers", "extract_params")},
            "params": _masked(self.params),
            "artifacts": [],
            "pages": [
                {"page": number, "success": True, "is_last": is_last}
                | {"storage_info": storage | {"file_name": path.name}}
                for _, number, is_last, path in self._pages
            ],
        }
        with atomic_write(self.folder / f"{self.name}_metadata_extract.json") as draft:
            draft.write_bytes(_encode(metadata, indent=2))


def _encode(data: Any, secret_names: Container[str] = (), indent: int | None = None) -> bytes:
    if isinstance(data, bytes):
        return data
    data = _concealed(data, secret_names) if secret_names else data
    text = json.dumps(data, ensure_ascii=False, indent=indent, default=str)
    return text.encode(errors="backslashreplace")


def _concealed(data: Any, names: Container[str]) -> Any:
    """Copy JSON data with secrets hidden. APIs often repeat the key in their links."""
    if isinstance(data, dict):
        return {_concealed(key, names): _concealed(value, names) for key, value in data.items()}
    if isinstance(data, list):
        return [_concealed(item, names) for item in data]
    text = conceal(str(data), names)
    return data if text == str(data) else text


def _masked(values: Mapping[str, Any]) -> dict[str, Any]:
    """Copy headers or parameters, hiding any credential that is written out in the config."""
    return {
        name: "***" if _CREDENTIAL.search(name) and "${" not in str(value) else value
        for name, value in values.items()
    }


def load(path: StrPath, *, folder: StrPath = "data/imports") -> "Catalog":
    """Read and check a catalogue of API sources. No request is sent yet.

    Args:
        path: The catalogue, a YAML or JSON file.
        folder: Where the pages that are fetched will be saved.

    Example:
        catalog = toolkit.sources.load("data/monthly/datasources.yaml")
    """
    outline = validated(CatalogFile, read_config(path), str(path))
    apis = {name: validated(Api, api, f"{path}, API {name}") for name, api in outline.APIs.items()}
    sources = {
        f"{domain}.{name}": _source(settings, apis, f"{path}, source {domain}.{name}")
        for domain, members in outline.domains.items()
        for name, settings in (members or {}).items()
    }
    return Catalog(apis, sources, Path(folder).expanduser().resolve())


def _source(settings: object, apis: Mapping[str, Api], where: str) -> Source:
    source = validated(Source, settings, where)
    with blamed_on(where):
        choose("API", source.API, apis)
        if source.type == "NotebookExtractor":
            raise ToolkitError(
                "NotebookExtractor is not supported. Write a subclass of SourceExtractor instead."
            )
        choose("type", source.type, TYPES).check(source)
    return source


class Catalog:
    """The sources of a `datasources.yaml`, opened by `load`. `names` lists them."""

    def __init__(self, apis: dict[str, Api], sources: dict[str, Source], folder: Path) -> None:
        self.apis, self.sources, self.folder, self.names = apis, sources, folder, list(sources)

    @property
    def frame(self) -> pd.DataFrame:
        """A table of the sources, with one row for each."""
        rows = [
            (name, name.replace(".", "_"), s.API, s.type, s.format, " ".join(s.description.split()))
            for name, s in self.sources.items()
        ]
        columns = ["source", "table", "API", "type", "format", "description"]
        return pd.DataFrame(rows, columns=columns).set_index("source")

    def read(self, name: str, params: Params = None) -> pd.DataFrame:
        """Fetch every page of a source into one DataFrame. Nested keys become columns like `a.b`.

        Args:
            name: The source, as "<domain>.<source>".
            params: Query parameters, which override the source's `extract_params`. They are sent
                exactly as given.

        Example:
            catalog.read("shop.reviews", {"month": "202610"})
        """
        archive = self._archive(name, params)
        lock = _query_locks.setdefault(archive.next_path(), threading.Lock())
        with lock, self._run(archive) as (pages, extractor):
            if (source := extractor.source).format == "json":
                return from_records([row for page in pages for row in extractor.rows(_json(page))])
            frames = [read_file(page.path, source.load_params) for page in pages]
            return pd.concat(frames or [pd.DataFrame()], ignore_index=True)

    def extract(self, name: str, params: Params = None) -> Iterator[Page]:
        """Request, save and yield one page at a time.

        Args:
            name: The source, as "<domain>.<source>".
            params: Query parameters, as for `read`.

        Example:
            paths = [page.path for page in catalog.extract("shop.reviews", {"month": "202610"})]
        """
        with self._run(self._archive(name, params)) as (pages, _):
            yield from pages

    def extract_all(self, names: Iterable[str] | None = None) -> pd.DataFrame:
        """Fetch and save several sources, and return a table with the status of each.

        If one source fails, the others still run.

        Args:
            names: The sources; all of them by default.

        Example:
            catalog.extract_all().query("status == 'failed'")
        """
        names = [names] if isinstance(names, str) else names
        names = list(dict.fromkeys(self.names if names is None else names))
        with ThreadPoolExecutor(PARALLEL_SOURCES) as pool:
            outcomes = pool.map(self._outcome, names)
            with progress_bar("sources", total=len(names), unit="source", iterable=outcomes) as bar:
                report = pd.DataFrame(list(bar), columns=["source", "status", "pages", "error"])
        if failed := list(report["source"][report["status"] == "failed"]):
            warn(f"These sources failed: {', '.join(failed)}. The report says why.")
        return report

    def _outcome(self, name: str) -> tuple[str, str, int, str]:
        try:
            return name, "done", sum(1 for _ in self.extract(name)), ""
        except ToolkitError as error:
            return name, "failed", 0, str(error)

    def _archive(self, name: str, params: Params) -> Archive:
        given = validated(dict[Any, Any], params or {}, "params")
        # Turn a column or a set into a list, or its printed form would be sent.
        given |= {key: list(v) for key, v in given.items() if is_list_like(v)}
        return Archive(self.folder, name, choose("source", name, self.sources), given)

    @contextmanager
    def _run(self, archive: Archive) -> Iterator[tuple[Iterator[Page], SourceExtractor]]:
        name, source = archive.name, archive.source
        # Bars from several threads would write over each other.
        hidden = threading.current_thread() is not threading.main_thread()
        with (
            blamed_on(f"Source {name}"),
            archive.recording(),
            progress_bar(name, total=None, unit="B", unit_scale=True, disable=hidden) as bar,
            (client := ApiClient(self.apis[source.API], source, archive.params, bar.update)).http,
        ):
            extractor = TYPES[source.type](source, client, archive.next_path)

            def pages() -> Iterator[Page]:
                for pair in extractor.extract():
                    page = archive.save(pair, client.secret_names)
                    bar.set_postfix_str(f"page {page.number}", refresh=False)
                    yield page

            yield pages(), extractor

    def __repr__(self) -> str:
        return self.frame.to_string(max_colwidth=60)

    def _repr_html_(self) -> str:
        return self.frame.to_html()


def _json(page: Page) -> Any:
    is_file = isinstance(page.payload, Path | bytes)
    return parse_json(page.path.read_bytes()) if is_file else page.payload
