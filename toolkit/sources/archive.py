"""The pages of one run on disk, and the metadata that lists them."""

import hashlib
import json
import re
import shutil
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from toolkit.config import conceal, explain
from toolkit.files import atomic_write
from toolkit.sources.settings import Source

FORMAT_VERSION = 1
_CREDENTIAL = re.compile(r"(?i)authorization|cookie|api.?key|token|secret|password")


class Page(NamedTuple):
    """`payload` is the parsed JSON; for a download, which is never held in memory, its path."""

    payload: Any
    number: int
    is_last: bool
    path: Path


class Archive:
    def __init__(self, root: Path, name: str, source: Source, params: Mapping[str, Any]) -> None:
        self._name, self._source, self._params = name, source, params
        self._domain, _, self._short_name = name.partition(".")
        self.folder = root / self._domain
        if params:
            query = json.dumps(params, sort_keys=True, default=str).encode()
            self.folder /= f"{self._short_name}-{hashlib.sha256(query).hexdigest()[:16]}"
        self.metadata = self.folder / f"{name}_metadata_extract.json"
        self._pages: list[Page] = []

    @property
    def next_path(self) -> Path:
        return self.folder / f"{self._name}_{len(self._pages) + 1}.{self._source.format}"

    def save(self, payload: Any, is_last: bool, secret_names: Container[str]) -> Page:
        if payload != self.next_path:
            with atomic_write(self.next_path) as draft:
                _write(draft, payload, secret_names)
        page = Page(payload, len(self._pages) + 1, is_last, self.next_path)
        self._pages.append(page._replace(payload=None))
        if page.number == 1:
            self._drop_older_pages(keep=page.path)
        return page

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Keep the metadata true however the block ends, even in a kill."""
        self._describe(complete=False)
        try:
            yield
        except Exception as error:
            self._describe(complete=False, error=explain(error))
            raise
        except BaseException:  # Interrupted, or the caller stopped asking for pages.
            self._describe(complete=any(page.is_last for page in self._pages))
            raise
        self._describe(complete=True)

    def _describe(self, *, complete: bool, error: str | None = None) -> None:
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
            "model": self._source.model_dump()
            | {key: _masked(getattr(self._source, key)) for key in ("headers", "extract_params")},
            "params": _masked(self._params),
            "artifacts": [],
            "pages": [self._entry(page) for page in self._pages],
        }
        with atomic_write(self.metadata) as draft:
            draft.write_bytes(_encode(metadata, indent=2))

    def _entry(self, page: Page) -> dict[str, Any]:
        storage = {
            "location": str(self.folder),
            "file_name": page.path.name,
            "format": self._source.format,
            "encoding": self._source.load_params.encoding or "utf-8",
        }
        return {
            "page": page.number,
            "success": True,
            "is_last": page.is_last,
            "storage_info": storage,
        }

    def _drop_older_pages(self, keep: Path) -> None:
        pattern = re.compile(rf"{re.escape(self._name)}_\d+\.(json|csv|xlsx|zip)")
        for path in self.folder.iterdir():
            if path != keep and pattern.fullmatch(path.name):
                path.unlink(missing_ok=True)


def _write(path: Path, payload: Any, secret_names: Container[str]) -> None:
    if isinstance(payload, Path):
        shutil.copyfile(payload, path)
    elif isinstance(payload, bytes):
        path.write_bytes(payload)
    else:
        path.write_bytes(_encode(_concealed(payload, secret_names) if secret_names else payload))


def _encode(data: Any, indent: int | None = None) -> bytes:
    text = json.dumps(data, ensure_ascii=False, indent=indent, default=str)
    return text.encode(errors="backslashreplace")


def _concealed(data: Any, names: Container[str]) -> Any:
    """JSON data without the secrets that it echoes, as next links often do."""
    if isinstance(data, dict):
        return {_concealed(key, names): _concealed(value, names) for key, value in data.items()}
    if isinstance(data, list):
        return [_concealed(item, names) for item in data]
    text = conceal(str(data), names)
    return data if text == str(data) else text


def _masked(values: Mapping[str, Any]) -> dict[str, Any]:
    """Headers or parameters, without the credentials that were typed straight into them."""
    return {
        name: "***" if _CREDENTIAL.search(name) and "${" not in str(value) else value
        for name, value in values.items()
    }
