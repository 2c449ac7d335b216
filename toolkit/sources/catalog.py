"""A loaded `datasources.yaml`: its sources by name, to read or to save."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from toolkit.config import explain, read_config, validated
from toolkit.errors import ToolkitError, unknown, warn
from toolkit.files import StrPath
from toolkit.progress import progress_bar
from toolkit.sources import paging  # noqa: F401  (importing it registers its types)
from toolkit.sources.archive import Archive, Page
from toolkit.sources.client import Client
from toolkit.sources.extractors import TYPES, SourceExtractor
from toolkit.sources.loading import to_frame
from toolkit.sources.settings import Api, Outline, Source

Params = Mapping[str, Any] | None
PARALLEL_SOURCES = 4
# Reads of the very same query share their files, so they take turns.
_turns: dict[Path, threading.Lock] = {}


def load(path: StrPath, *, folder: StrPath = "data/imports") -> "Catalog":
    """Check a catalogue; nothing is requested yet. Pages will be saved under `folder`."""
    outline = validated(Outline, read_config(path), str(path))
    apis = {name: validated(Api, api, f"{path}, API {name}") for name, api in outline.APIs.items()}
    sources = {
        f"{domain}.{name}": _source(settings, apis, f"{path}, source {domain}.{name}")
        for domain, members in outline.domains.items()
        for name, settings in (members or {}).items()
    }
    return Catalog(apis, sources, Path(folder).expanduser().resolve())


def _source(settings: object, apis: Mapping[str, Api], where: str) -> Source:
    source = validated(Source, settings, where)
    with _blamed_on(where):
        if source.API not in apis:
            raise unknown("API", source.API, apis)
        if source.type == "NotebookExtractor":
            raise ToolkitError(
                "the type NotebookExtractor is not supported. Subclass SourceExtractor instead."
            )
        if source.type not in TYPES:
            raise unknown("type", source.type, TYPES)
        TYPES[source.type].check(source)
    return source


class Catalog:
    def __init__(self, apis: dict[str, Api], sources: dict[str, Source], folder: Path) -> None:
        self.apis, self.sources, self.folder = apis, sources, folder

    @property
    def names(self) -> list[str]:
        return list(self.sources)

    @property
    def frame(self) -> pd.DataFrame:
        """One row for each source."""
        rows = [
            (name, name.replace(".", "_"), s.API, s.type, s.format, " ".join(s.description.split()))
            for name, s in self.sources.items()
        ]
        columns = ["source", "table", "API", "type", "format", "description"]
        return pd.DataFrame(rows, columns=columns).set_index("source")

    def read(self, name: str, params: Params = None) -> pd.DataFrame:
        """Every page as one frame. `params` lie over `extract_params`, and are sent as they are."""
        archive = self._archive(name, params)
        turn = _turns.setdefault(archive.metadata, threading.Lock())
        with turn, self._run(name, params, archive) as (pages, extractor):
            return to_frame(pages, extractor)

    def extract(self, name: str, params: Params = None) -> Iterator[Page]:
        """Request, save and yield one page at a time."""
        with self._run(name, params, self._archive(name, params)) as (pages, _):
            yield from pages

    def extract_all(self, names: Iterable[str] | None = None) -> pd.DataFrame:
        """Save these sources (default: all), and report on each. A failure stops no other."""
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
        if name not in self.sources:
            raise unknown("source", name, self.sources)
        return Archive(self.folder, name, self.sources[name], dict(params or {}))

    @contextmanager
    def _run(
        self, name: str, params: Params, archive: Archive
    ) -> Iterator[tuple[Iterator[Page], SourceExtractor]]:
        source = self.sources[name]
        # Bars from several threads would write over each other.
        hidden = threading.current_thread() is not threading.main_thread()
        with (
            _blamed_on(f"Source {name}"),
            archive.recording(),
            progress_bar(name, total=None, unit="B", unit_scale=True, disable=hidden) as bar,
            closing(Client(self.apis[source.API], source, params or {}, bar.update)) as client,
        ):
            extractor = TYPES[source.type](source, client, archive)

            def pages() -> Iterator[Page]:
                for payload, is_last in map(_pair, extractor.extract()):
                    page = archive.save(payload, is_last, client.secret_names)
                    bar.set_postfix_str(f"page {page.number}", refresh=False)
                    yield page

            yield pages(), extractor

    def __repr__(self) -> str:
        return self.frame.to_string(max_colwidth=60)

    def _repr_html_(self) -> str:
        return self.frame.to_html()


def _pair(page: object) -> tuple[Any, bool]:
    if isinstance(page, tuple) and len(page) == 2:
        return page[0], bool(page[1])
    raise ToolkitError("An extractor's `extract` must `yield payload, is_last`.")


@contextmanager
def _blamed_on(where: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Without its cause, whose text may hold a secret.
        raise ToolkitError(f"{where}: {explain(error)}") from None
