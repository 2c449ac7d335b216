"""What a run gives back: its rows, what they cost, and the ways to count and export them."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from toolkit.analysis import display, raw, shares, workbook
from toolkit.analysis.names import column_names
from toolkit.analysis.plan import Plan
from toolkit.files import StrPath, check_not_input
from toolkit.models import Usage
from toolkit.version import __version__

if TYPE_CHECKING:
    from toolkit.analysis.recipe import Analysis, Columns

STATUSES = ("done", "error", "skipped", "pending")


@dataclass(frozen=True)
class About:
    """`stopped` is why the run ended early; `pace` is its least and most seconds a request."""

    run_id: str
    started: str
    source: dict[str, Any]
    address: str
    prompt: str
    stopped: str = ""
    pace: list[float] | None = None
    version: str = __version__

    @property
    def file_name(self) -> str:
        """Without its folder, which is no business of whoever gets the export."""
        return Path(self.source.get("path", "")).name


@dataclass(eq=False, repr=False)
class Result:
    """`frame` has one row for each row or group, with its answers and its `status`.

    `units` runs beside it, with each one's number. `members` are the groups' source rows.
    `plan` holds what was sent, and is gone from a reopened run.
    """

    frame: pd.DataFrame
    analysis: "Analysis"
    about: About
    usage: Usage
    units: pd.DataFrame
    members: pd.DataFrame | None = None
    plan: Plan | None = None
    _index: pd.Index = field(init=False)

    def __post_init__(self) -> None:
        self._index = self.frame.index

    @property
    def run_id(self) -> str:
        return self.about.run_id

    @property
    def fields(self) -> dict[str, dict[str, Any]]:
        """Each answer column of the frame, with its part of EXPECTED_JSON."""
        names, _ = column_names(self.analysis, ())
        return {names[name]: spec for name, spec in self.analysis.preset.schema.columns.items()}

    @property
    def counts(self) -> dict[str, int]:
        """How many rows have each status."""
        found = self.frame["status"].value_counts()
        return {status: int(found.get(status, 0)) for status in STATUSES}

    def headline(self) -> str:
        counts, unit = self.counts, "groups" if self.analysis.group_by else "rows"
        words = {"error": "failed", "skipped": "skipped as blank", "pending": "pending"}
        rest = [f"{counts[status]:,} {word}" for status, word in words.items() if counts[status]]
        return ", ".join([f"{counts['done']:,} of {len(self.frame):,} {unit} done", *rest])

    def shares(self, field: str, by: "Columns" = None) -> pd.DataFrame:
        """How often the `done` rows have each value, overall or for each segment of `by`."""
        return shares.count(self, field, by)

    def to_excel(self, path: StrPath, by: "Columns" = None) -> Path:
        """Write the sheets `results`, `summary` and `run`, and with `by` also `breakdown`."""
        check_not_input(path, self.about.source.get("path"))
        return workbook.write(self, path, by)

    def to_json(self, path: StrPath) -> Path:
        """Write `{"metadata": {...}, "rows": [...]}`, with one row for each source row."""
        check_not_input(path, self.about.source.get("path"))
        return raw.write(self, path)

    def numbered(self) -> pd.DataFrame:
        """The frame as exported: a row's number comes first, as a group's does already."""
        if self.analysis.group_by:
            return self.frame
        numbers = self.units["number"].set_axis(self._index)
        frame = self.frame.copy(deep=False)
        # By label, so that a frame which the user has sorted or filtered keeps its numbers.
        same = frame.index.equals(self._index)
        frame.insert(0, "row_number", (numbers if same else numbers.loc[frame.index]).to_numpy())
        return frame

    def stored(self) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
        """The description and the tables that the history keeps."""
        description = {
            "about": asdict(self.about),
            "analysis": self.analysis.to_dict(),
            "usage": asdict(self.usage),
            "counts": self.counts,
        }
        tables = {"frame": self.frame, "units": self.units, "members": self.members}
        return description, {name: table for name, table in tables.items() if table is not None}

    def __repr__(self) -> str:
        return f"<Result of {self.analysis.preset.name}: {self.headline()}>"

    def _repr_html_(self) -> str:
        return display.result_html(self)
