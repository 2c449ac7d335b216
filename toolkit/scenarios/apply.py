"""`apply`: call a step once for each row of another data set."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from toolkit.errors import ToolkitError, unknown
from toolkit.scenarios.injection import Value, fill_pattern, plain
from toolkit.scenarios.rows import Row, Rows
from toolkit.scenarios.shapes import Shape, names

_BLOCK = Shape({"target_data": str, "target_parameters": list}, {"output_unique_fields": list})
_ENTRY = Shape({"column_name": str, "as": str}, {"format": str, "pattern": str})


@dataclass(frozen=True)
class Apply:
    data: str
    entries: list[dict[str, str]]
    unique: list[str]

    @classmethod
    def parse(cls, block: Any) -> Self:
        block = _BLOCK.check(block)
        entries = [_ENTRY.check(entry) for entry in block["target_parameters"]]
        if len({entry["as"] for entry in entries}) < len(entries):
            raise ToolkitError("Two target_parameters have the same 'as'. Rename one.")
        unique = names("A unique field", block.get("output_unique_fields", []))
        return cls(block["target_data"], entries, unique)

    @property
    def formats(self) -> dict[str, str]:
        """Each parameter that a row sets, with the format to read it in if it is a time."""
        return {entry["as"]: entry.get("format", "") for entry in self.entries}

    def check(self, rows: Rows) -> None:
        for column in (entry["column_name"] for entry in self.entries):
            if column not in rows.columns:
                raise unknown(f"column of {self.data!r}:", column, rows.columns)
            for number, row in enumerate(rows, 1):
                if column not in row:
                    raise ToolkitError(f"Row {number} of {self.data!r} has no {column!r}.")

    def parameters(self, row: Row) -> dict[str, Any]:
        """The parameters that one row sets."""
        return {entry["as"]: self._parameter(entry, row) for entry in self.entries}

    def combine(self, calls: Iterable[tuple[Mapping[str, Any], Rows]]) -> Rows:
        """Join the results of the calls, each marked with the parameters that it was given."""
        rows: list[Row] = []
        columns: dict[str, None] = {}
        marks = {f"applied_{entry['as']}": entry["as"] for entry in self.entries}
        for parameters, result in calls:
            used = {mark: plain(parameters[name]) for mark, name in marks.items()}
            rows += (row | used for row in result)
            columns |= dict.fromkeys(result.columns)
        return self._first_of_each(Rows(rows, [*columns, *marks] if columns or rows else []))

    def _parameter(self, entry: Mapping[str, str], row: Row) -> Any:
        column = entry["column_name"]
        if not entry.get("pattern"):
            return row[column]
        about = {"column": column, "as": entry["as"], "data": self.data}
        return fill_pattern(entry["pattern"], Value.of(column, row[column]), **about)

    def _first_of_each(self, rows: Rows) -> Rows:
        if not (self.unique and rows):
            return rows
        for field in self.unique:
            if field not in rows.columns:
                raise unknown("field in output_unique_fields:", field, rows.columns)
        first: dict[Any, Row] = {}
        for row in rows:
            first.setdefault(_identity([row.get(field) for field in self.unique]), row)
        return Rows(first.values(), rows.columns)


def _identity(cell: Any) -> Any:
    """A hashable stand-in for a cell, in which true is not 1."""
    if isinstance(cell, dict):
        return frozenset((key, _identity(value)) for key, value in cell.items())
    if isinstance(cell, list):
        return tuple(map(_identity, cell))
    return isinstance(cell, bool), cell
