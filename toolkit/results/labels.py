"""A model's answers to one closed question, and a person's checks of some of them."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toolkit.errors import ToolkitError, unknown, warn, within
from toolkit.results.intervals import Codes
from toolkit.tables import matching, plain_value, plain_values

Keys = NDArray[np.int64]
Checked = pd.Series | Mapping[Any, Any]

_YES_OR_NO = {"yes": True, "y": True, "1": True, "no": False, "n": False, "0": False}


class Sample(NamedTuple):
    """Checked rows, as positions in `Labels`, and their right answers, as codes."""

    rows: Codes
    truth: Codes

    @classmethod
    def of(cls, codes: Mapping[int, int]) -> "Sample":
        return cls(np.array([*codes], dtype=np.intp), np.array([*codes.values()], dtype=np.intp))


@dataclass(frozen=True)
class Labels:
    """One field of a result's rows. A code is a position in `values`, or -1 for no answer.

    `keys` identify the rows by their sent cells, and `table` the whole table in any order.
    `cells` gives what was sent for a position.
    """

    field: str
    values: list[Hashable]
    codes: Codes
    index: pd.Index
    numbers: NDArray[np.int64]
    keys: Keys
    table: int
    cells: Callable[[int], dict[str, Any]]

    @property
    def answered(self) -> Codes:
        return np.flatnonzero(self.codes >= 0)

    def named(self, codes: Codes) -> NDArray[np.object_]:
        return np.array([*self.values, None], dtype=object)[codes]

    def code(self, value: object) -> int:
        """The code of a value as a person may type it."""
        value = plain_value(value)
        if self.values[0] is True:
            value = _YES_OR_NO.get(str(value).strip().casefold(), value)
        found = matching(value, self.values)
        if len(found) != 1:
            raise unknown(f"{self.field} value", value, self.values)
        return self.values.index(found[0])

    def sample(self, checked: Checked) -> Sample:
        """The rows that have a value in `checked`, which is indexed like the result's frame."""
        if not isinstance(checked, pd.Series | Mapping):
            raise ToolkitError(
                "checked must be a Series of right answers, indexed like result.frame, such as "
                f'table["label"]; not a {type(checked).__name__}.'
            )
        given = pd.Series(checked)
        given = given[np.array([value is not None for value in plain_values(given)], dtype=bool)]
        truth = np.zeros(len(given), dtype=np.intp)
        for at, (label, value) in enumerate(given.items()):
            with within(f"In checked, at {label!r}"):
                truth[at] = self.code(value)
        rows = self._positions(given.index)
        answered = self.codes[rows] >= 0
        if not answered.all():
            warn(f"{(~answered).sum():,} checked rows have no answer, and are left out.")
        return Sample(rows[answered], truth[answered])

    def _positions(self, wanted: pd.Index) -> Codes:
        for name, index in {"result.frame": self.index, "checked": wanted}.items():
            if not index.is_unique:
                raise ToolkitError(
                    f"The index of {name} holds {index[index.duplicated()].tolist()[0]!r} twice, "
                    "so checks cannot be matched to rows. Give each row a label of its own."
                )
        rows = self.index.get_indexer(wanted)
        if (rows < 0).any():
            raise ToolkitError(
                f"checked has the row {wanted[rows < 0].tolist()[0]!r}, which result.frame lacks. "
                "Index it like result.frame: a table from read_table goes by the sheet's rows."
            )
        return rows
