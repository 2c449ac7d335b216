"""What a run gives back: its rows, what they cost, and the ways to count and export them."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toolkit.asking.plan import Plan
from toolkit.errors import ToolkitError
from toolkit.files import StrPath, check_not_input
from toolkit.models import Usage
from toolkit.recipe import Columns, Recipe
from toolkit.results import checks, display, evaluation, raw, workbook
from toolkit.results.comparison import Comparison
from toolkit.results.evaluation import Evaluation
from toolkit.results.labels import Checked, Keys
from toolkit.results.review import Review
from toolkit.version import __version__

STATUSES = ("done", "error", "skipped", "pending")


@dataclass(frozen=True)
class About:
    """`stopped` is why the run ended early; `pace` is its least and most seconds a request."""

    run_id: str
    started: str
    source: dict[str, Any]
    address: str
    prompt: str
    max_usd: float | None
    batch: bool
    stopped: str = ""
    pace: list[float] | None = None
    version: str = __version__
    notes: list[str] = field(default_factory=list)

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
    analysis: Recipe
    about: About
    usage: Usage
    units: pd.DataFrame
    members: pd.DataFrame | None = None
    plan: Plan | None = None
    _as_made: pd.DataFrame = field(init=False)

    def __post_init__(self) -> None:
        self._as_made = self.frame.copy(deep=False)

    @property
    def run_id(self) -> str:
        return self.about.run_id

    @property
    def partial(self) -> bool:
        """Whether a limit or a sample left out some of the table's rows."""
        source = self.about.source
        return bool(source.get("partial", source.get("limit") == len(self.units)))

    @property
    def fields(self) -> dict[str, dict[str, Any]]:
        """Each answer column of the frame, with its part of EXPECTED_JSON."""
        names, _ = self.analysis.column_names()
        return {names[name]: spec for name, spec in self.analysis.preset.schema.columns.items()}

    @property
    def counts(self) -> dict[str, int]:
        """How many rows have each status."""
        found = self.frame["status"].value_counts()
        return {status: int(found.get(status, 0)) for status in STATUSES}

    @property
    def answered_by(self) -> dict[Any, int]:
        """With a cascade or a semantic cache, how many rows each kind of answerer took."""
        shortcut = self.analysis.origin_columns
        return self.frame["answered_by"].value_counts().to_dict() if shortcut else {}

    @property
    def final(self) -> pd.DataFrame:
        """The frame, with a person's values in place of the model's."""
        frame, marked = self.frame.copy(), self.numbered()
        for name in self.fields:
            if (checked := marked.get(f"{name}.checked")) is not None:
                frame[name] = frame[name].mask(checked.notna(), checked.replace("(unknown)", None))
        return frame

    def headline(self) -> str:
        return headline(self.counts, grouped=bool(self.analysis.group_by))

    def shares(
        self, field: str, by: "Columns" = None, *, checked: Checked | None = None
    ) -> pd.DataFrame:
        """How often the `done` rows have each value, overall or for each segment of `by`.

        `checked` holds the right answers of randomly drawn rows; overall, the review does by
        default. With them, `share` is corrected for the model's bias, with a 95% interval.
        """
        return checks.shares_of(self, field, by, checked)

    def review(self, field: str, size: int = 100, seed: int = 0) -> Review:
        """A random sample of the answers, to confirm or correct. Each check is saved at once."""
        if self.plan is None:
            raise ToolkitError(
                "A saved run does not hold the cells to review. Run result.analysis on its table "
                "again: the answers in the cache cost nothing."
            )
        return Review(checks.labels_of(self, field), size, seed)

    def evaluate(self, field: str, checked: Checked | None = None) -> Evaluation:
        """Score the answers against the right ones in `checked`, or else in the review."""
        labels = checks.labels_of(self, field)
        return evaluation.evaluate(labels, checks.sample_of(labels, checked))

    def compare(self, other: "Result", field: str, checked: Checked | None = None) -> Comparison:
        """This result beside another of the same table: their costs, scores and differences."""
        if not isinstance(other, Result):
            raise ToolkitError('Give a second result, as in one.compare(other, "sentiment").')
        return checks.compare(self, other, field, checked)

    def to_excel(self, path: StrPath, by: "Columns" = None) -> Path:
        """Write the sheets `results`, `summary` and `run`, and with `by` also `breakdown`."""
        check_not_input(path, self.about.source.get("path"))
        return workbook.write(self, path, by)

    def to_json(self, path: StrPath) -> Path:
        """Write `{"metadata": {...}, "rows": [...]}`, with one row for each source row."""
        check_not_input(path, self.about.source.get("path"))
        return raw.write(self, path)

    def numbered(self) -> pd.DataFrame:
        """The frame as exported: with its checks, and with each row's or group's number first."""
        frame = checks.with_checks(self, self.frame.copy(deep=False))
        if not self.analysis.group_by:
            frame.insert(0, "row_number", self.units["number"].to_numpy()[self.places()])
        return frame

    def places(self) -> NDArray[np.intp]:
        """Where the frame's rows are in `units`, even if the user has sorted or filtered it."""
        frame, made = self.frame, self._as_made
        same = frame.index.equals(made.index)
        if same or made.index.is_unique:
            places = np.arange(len(made)) if same else made.index.get_indexer(frame.index)
            shared = made.columns.intersection(frame.columns)
            if frame.index.is_(made.index) or (
                (places >= 0).all() and frame[shared].equals(made[shared].iloc[places])
            ):
                return places
        raise ToolkitError(
            "result.frame was replaced by one whose rows cannot be matched to the run's. "
            "Keep its index and its cells when you sort or filter it, or work on a copy."
        )

    @cached_property
    def row_keys(self) -> Keys:
        """A digest of each unit's sent cells, by which its checks are found; 0 if it is blank."""
        if self.plan is None:
            return self.units["key"].to_numpy()
        return np.append(self.plan.keys, 0)[self.plan.slots]

    def stored(self) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
        """The description and the tables that the history keeps."""
        description = {
            "about": asdict(self.about),
            "analysis": self.analysis.to_dict(),
            "usage": asdict(self.usage),
            "counts": self.counts,
        }
        units = self.units.assign(key=self.row_keys)
        tables = {"frame": self.frame, "units": units, "members": self.members}
        return description, {name: table for name, table in tables.items() if table is not None}

    def __repr__(self) -> str:
        return f"<Result of {self.analysis.preset.name}: {self.headline()}>"

    def _repr_html_(self) -> str:
        return display.result_html(self)


def headline(counts: dict[str, int], *, grouped: bool) -> str:
    words = {"error": "failed", "skipped": "skipped as blank", "pending": "pending"}
    rest = [f"{counts[status]:,} {word}" for status, word in words.items() if counts[status]]
    done = f"{counts['done']:,} of {sum(counts.values()):,} {'groups' if grouped else 'rows'} done"
    return ", ".join([done, *rest])
