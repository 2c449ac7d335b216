"""What steps hand to each other: a list of row objects."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, Self

import numpy as np
import pandas as pd

from toolkit.errors import ToolkitError
from toolkit.tables import cells_of, column_of, plain_value, scalar, unique_names

Row = dict[str, Any]


class Rows(list[Row]):
    """Rows, with the names of their columns, which a result may have even when it is empty."""

    def __init__(self, rows: Iterable[Row] = (), columns: Iterable[str] = ()) -> None:
        super().__init__(rows)
        self.columns = list(dict.fromkeys([*columns, *(key for row in self for key in row)]))

    @classmethod
    def of(cls, data: Any) -> Self:
        """From a DataFrame or a list of row objects."""
        if isinstance(data, pd.DataFrame):
            cells = [cells_of(column) for _, column in data.items()]
            return cls.from_records(list(map(str, data.columns)), zip(*cells, strict=True))
        if isinstance(data, list) and all(isinstance(row, Mapping) for row in data):
            return cls({key: _cell(cell) for key, cell in row.items()} for row in data)
        raise ToolkitError(f"Expected a DataFrame or a list of rows, not {type(data).__name__}.")

    @classmethod
    def from_records(cls, header: Sequence[str], records: Iterable[Sequence[Any]]) -> Self:
        """A repeated name, as a join gives, is numbered so that neither column is lost."""
        columns = unique_names(header)
        rows = (dict(zip(columns, map(_cell, record), strict=True)) for record in records)
        return cls(rows, columns)

    def frame(self) -> pd.DataFrame:
        columns = {name: column_of([row.get(name) for row in self]) for name in self.columns}
        return pd.DataFrame(columns, index=pd.RangeIndex(len(self)))


def _cell(cell: Any) -> Any:
    """Python's own value for a cell, and None for any kind of null."""
    if type(cell) in (str, int) or (type(cell) is float and cell == cell):
        return cell
    if isinstance(cell, Decimal) and cell.as_tuple().exponent != 0 and not cell.is_nan():
        return float(cell)
    return plain_value(cell) if isinstance(cell, np.ndarray) else scalar(cell)
