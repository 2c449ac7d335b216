"""The one recipe that widgets, scripts, notebooks and the command all run."""

import json
from collections.abc import Hashable, Iterable
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from toolkit.analysis.estimate import Estimate, estimate
from toolkit.analysis.job import Job
from toolkit.analysis.plan import Plan, make_plan, read_source
from toolkit.analysis.result import Result
from toolkit.analysis.shortcuts import check_shortcuts
from toolkit.config import read_config
from toolkit.errors import ToolkitError, check_format, check_number, unknown, within
from toolkit.files import StrPath, atomic_write
from toolkit.models import Model
from toolkit.presets import Preset, load_preset
from toolkit.trust import Cascade, SemanticCache

if TYPE_CHECKING:
    from toolkit.analysis.cluster import Totals

FORMAT = 1
_SHORTCUTS = {"cascade": Cascade, "semantic_cache": SemanticCache}

Table = pd.DataFrame | StrPath
Columns = Hashable | Iterable[Hashable]


@dataclass(init=False)
class Analysis:
    """What to ask which model about each row, or each group of rows.

    `columns` are sent to the model; those also in `redact` are masked first. `passthrough`
    columns are copied to the result and never sent. `language` is that of free-text answers.
    A `cascade` or a `semantic_cache` answers some rows without asking the model.
    """

    preset: Preset
    columns: list[Hashable]
    passthrough: list[Hashable]
    group_by: list[Hashable]
    language: str | None
    model: Model
    redact: list[Hashable]
    max_group_rows: int
    cascade: Cascade | None
    semantic_cache: SemanticCache | None

    def __init__(
        self,
        preset: StrPath | Preset,
        columns: Columns,
        passthrough: Columns = None,
        group_by: Columns = None,
        language: str | None = None,
        model: str | Model | None = None,
        *,
        redact: Columns = None,
        max_group_rows: int = 100_000,
        cascade: Cascade | None = None,
        semantic_cache: SemanticCache | None = None,
    ) -> None:
        self.preset = load_preset(preset)
        self.columns = _names("columns", columns)
        self.passthrough = _names("passthrough", passthrough)
        self.group_by = _names("group_by", group_by)
        self.language = language or None
        self.model = model if isinstance(model, Model) else Model(model or "")
        self.redact = _names("redact", redact)
        self.max_group_rows = check_number(
            "max_group_rows", max_group_rows or 0, least=1, whole=True
        )
        self.cascade, self.semantic_cache = cascade, semantic_cache
        if not self.columns:
            raise ToolkitError('Choose at least one column to send, such as columns=["text"].')
        if not isinstance(self.language, str | None):
            raise ToolkitError(f'language must be a name such as "German", not {language!r}.')
        check_shortcuts(self)

    def run(
        self,
        table: Table,
        limit: int | None = None,
        max_usd: float | None = None,
        cache: bool = True,
        *,
        batch: bool = False,
    ) -> Result:
        """Answer the first `limit` rows or groups (all, by default), with a progress bar.

        Rows that fail are marked and warned of; a fault of the whole run raises `RunStopped`.
        With `cache=False`, the cache is neither read nor written. With `batch=True`, the
        provider's Batch API answers within a day, at half the price.
        """
        return self.start(table, limit, max_usd, cache, batch=batch).follow()

    def start(
        self,
        table: Table,
        limit: int | None = None,
        max_usd: float | None = None,
        cache: bool = True,
        *,
        batch: bool = False,
    ) -> Job:
        """The same as `run`, in the background."""
        if batch and (self.cascade or self.semantic_cache):
            raise ToolkitError(
                "A cascade or a semantic cache asks in many rounds, and each batch may take a day. "
                "Use one or the other."
            )
        return Job(self._plan(table, limit), max_usd=max_usd, cache=cache, batch=bool(batch))

    def run_on_dask(
        self,
        table: Any,
        out: StrPath,
        cluster: Any = "local",
        *,
        max_usd: float | None = None,
        api_key_env: str | None = None,
    ) -> "Totals":
        """Answer a Dask DataFrame or Parquet data, into a folder of Parquet files.

        `cluster` is "local", a scheduler's address or a client. The workers read the key from
        their own environment, from `api_key_env` or else OPENAI_API_KEY.
        """
        from toolkit.analysis.cluster import run  # needs an extra

        return run(self, table, out, cluster, max_usd, api_key_env)

    def estimate(self, table: Table, limit: int | None = None, *, batch: bool = False) -> Estimate:
        """What a run would take, net of duplicates and cached answers. Sends nothing."""
        return estimate(self._plan(table, limit), batch=batch)

    def preview(self, table: Table, position: int = 0) -> list[dict[str, str]]:
        """The exact messages for the row or group at this position; none if it is blank."""
        plan = self._plan(table, limit=position + 1)
        if position >= len(plan.slots) or plan.slots[position] < 0:
            return []
        return plan.messages(plan.questions[plan.slots[position]])

    def save(self, path: StrPath) -> Path:
        """Write the recipe, with its whole preset and without any key, as JSON."""
        with atomic_write(path) as draft:
            text = json.dumps(self.to_dict(), ensure_ascii=False, indent=2)
            draft.write_text(f"{text}\n", encoding="utf-8", errors="backslashreplace")
        return Path(path).expanduser()

    @classmethod
    def load(cls, path: StrPath, *, api_key: str | None = None) -> Self:
        """A saved recipe. An endpoint other than the OPENAI_* one needs its `api_key` again."""
        saved = read_config(path)
        with within(f"In the saved analysis {path}"):
            analysis = cls.from_dict(saved)
        return replace(analysis, model=replace(analysis.model, api_key=api_key))

    def to_dict(self) -> dict[str, Any]:
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        parts = {"preset": self.preset.to_dict(), "model": self.model.to_dict()}
        parts |= {name: asdict(settings[name]) for name in _SHORTCUTS if settings[name]}
        return {"format": FORMAT} | settings | parts

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        settings: dict[str, Any] = {"preset": None, "columns": None} | saved
        check_format("The analysis", settings.pop("format", None), FORMAT)
        if isinstance(settings["preset"], dict):
            settings["preset"] = Preset.from_dict(settings["preset"])
        if isinstance(settings.get("model"), dict):
            settings["model"] = Model(**_known(Model, {"name": ""} | settings["model"]))
        for name, kind in _SHORTCUTS.items():
            if isinstance(settings.get(name), dict):
                settings[name] = kind(**_known(kind, settings[name]))
        return cls(**_known(cls, settings))

    def _plan(self, table: Table, limit: int | None) -> Plan:
        limit = check_number("limit", limit, least=1, whole=True)
        if isinstance(table, str) or hasattr(table, "__fspath__"):
            table = read_source(table)  # type: ignore[arg-type]
        if not isinstance(table, pd.DataFrame):
            raise ToolkitError(f"A table is a DataFrame or a path, not {type(table).__name__}.")
        # A copy, checked again: the recipe may have been edited, and may be while it runs.
        return make_plan(replace(self), table, limit)


def _names(setting: str, given: Any) -> list[Hashable]:
    if given is None:
        return []
    names = list(given) if pd.api.types.is_list_like(given) else [given]
    if not all(isinstance(name, str | int) for name in names):
        raise ToolkitError(f"{setting} must be a column's name or a list of them, not {given!r}.")
    return list(dict.fromkeys(names))


def _known(kind: Any, settings: dict[str, Any]) -> dict[str, Any]:
    names = [field.name for field in fields(kind)]
    for name in settings:
        if name not in names:
            raise unknown("setting", name, names)
    return settings
