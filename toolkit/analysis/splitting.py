"""Splits a large table into partitions, and numbers its rows and groups across all of them."""

import json
import math
import os
from collections.abc import Hashable, Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from dask.delayed import delayed

from toolkit.asking import row_numbers
from toolkit.errors import ToolkitError
from toolkit.recipe import Recipe
from toolkit.tables import find_column, segment, segment_column

ROW, GROUP, _KEY = "rowsight:row", "rowsight:group", "rowsight:key"
_PLACE = "rowsight:place"  # the position in the whole table, since row numbers may repeat
MOST_ROWS = 10_000  # in a partition of a file; this limits what a lost worker wastes


def partitions(recipe: Recipe, table: Any, client: Any) -> list[Any]:
    """Split a Dask DataFrame or Parquet data into partitions, as a list of delayed pandas frames.

    Each frame has the columns that the analysis (`recipe`) needs, and a column `ROW` with each
    row's number in the whole table. If the analysis groups rows, a column `GROUP` has the group's
    number, and all the rows of a group are in the same partition.
    """
    if isinstance(table, str | os.PathLike):
        frame = _read(Path(table).expanduser().resolve(), recipe)
    elif isinstance(table, dd.DataFrame):
        frame = _with_places(table[_needed(recipe, table._meta)], client, ROW)
    else:
        kind = type(table).__name__
        raise ToolkitError(f"Give a Dask DataFrame or the path of Parquet data, not {kind}.")
    if not recipe.group_by:
        return list(frame.to_delayed())
    frame = _with_places(frame, client, _PLACE)
    dated = [segment_column(frame._meta, s) for s in recipe.group_by if ":" in str(s)]
    samples = client.compute(
        [delayed(_date_samples)(part, dated) for part in frame.to_delayed()], sync=True
    )
    settings = (recipe.group_by, _date_samples(pd.concat(samples), dated))
    keyed = frame.map_partitions(partial(_keyed, *settings), meta=_keyed(*settings, frame._meta))
    firsts = client.compute(keyed.groupby(_KEY)[_PLACE].min(), sync=True)
    order = delayed(np.sort(firsts.to_numpy()))
    return [delayed(_with_groups)(part, order) for part in keyed.shuffle(_KEY).to_delayed()]


def _needed(recipe: Recipe, empty: pd.DataFrame) -> list[Hashable]:
    labels = [find_column(empty, name) for name in (*recipe.columns, *recipe.passthrough)]
    return [*dict.fromkeys(labels + [segment_column(empty, spec) for spec in recipe.group_by])]


def _read(path: Path, recipe: Recipe) -> Any:
    try:
        dataset = ds.dataset(path, format="parquet", partitioning="hive")
        files = sorted(dataset.get_fragments(), key=lambda file: _natural(file.path))
        groups = [group for file in files for group in file.split_by_row_group()]
    except (OSError, pa.ArrowException) as error:
        cause = error if path.exists() else "there is no such file"
        raise ToolkitError(f"Cannot read {path} as Parquet: {cause}.") from None
    empty = pd.DataFrame(columns=dataset.schema.names)
    schema = pa.schema([dataset.schema.field(name) for name in _needed(recipe, empty)])
    lengths = [group.row_groups[0].num_rows for group in groups]
    # We cut the file ourselves: Dask would not divide a row group, which may have a million rows.
    size = min(MOST_ROWS, max(100, math.ceil(sum(lengths) / 16)))
    cuts = [
        (group, start, min(start + size, length), before)
        for group, length, before in zip(groups, lengths, accumulate([0, *lengths]), strict=False)
        for start in range(0, length, size)
    ]
    meta = _frame(schema.empty_table(), 0)
    if not cuts:
        return dd.from_pandas(meta, npartitions=1)
    return dd.from_map(_read_cut, cuts, schema=schema, meta=meta, enforce_metadata=False)


def _natural(path: str) -> tuple[str, int, str]:
    """A sort key that puts part.2 before part.10."""
    return str(Path(path).parent), len(path), path


def _read_cut(cut: tuple[Any, int, int, int], schema: Any) -> pd.DataFrame:
    group, start, stop, before = cut
    table = pa.Table.from_batches(_batches(group, schema.names, start, stop))
    # A folder such as store=north holds a column too, and a file may lack one that others have.
    keys = ds.get_partition_keys(group.partition_expression)
    for field in schema:
        if field.name not in table.column_names:
            value = pa.scalar(keys.get(field.name), field.type)
            table = table.append_column(field, pa.repeat(value, stop - start))
    return _frame(table.select(schema.names).cast(schema), before + start)


def _batches(group: Any, names: list[str], start: int, stop: int) -> Iterator[Any]:
    """Yield the rows from `start` up to `stop` of one Parquet row group, as Arrow record batches.

    It reads the file directly, because pyarrow's dataset scanner would load the whole row group.
    """
    with pq.ParquetFile(group.path, buffer_size=2**20, pre_buffer=False) as file:
        seen, held = 0, [name for name in names if name in file.schema_arrow.names]
        for batch in file.iter_batches(2048, [group.row_groups[0].id], held, use_threads=False):
            if seen + len(batch) > start:
                yield batch[max(0, start - seen) : stop - seen]
            seen += len(batch)
            if seen >= stop:
                return


def _frame(table: Any, before: int) -> pd.DataFrame:
    frame: pd.DataFrame = table.to_pandas(types_mapper=pd.ArrowDtype)
    return frame.assign(**{ROW: np.arange(len(frame)) + before + 1})


def _with_places(frame: Any, client: Any, name: str) -> Any:
    lengths = client.compute(frame.map_partitions(len), sync=True)
    meta = _placed(frame._meta, name, [0], {"number": 0})
    return frame.map_partitions(_placed, name, [0, *accumulate(lengths)], meta=meta)


def _placed(
    part: pd.DataFrame, name: str, before: list[int], partition_info: Any = None
) -> pd.DataFrame:
    if name == ROW and part.index.name == "row_number":
        return part.assign(**{ROW: row_numbers(part)})
    return part.assign(**{name: np.arange(len(part)) + 1 + before[partition_info["number"]]})


def _date_samples(part: pd.DataFrame, dated: list[Hashable]) -> pd.DataFrame:
    """Pick a few rows that show whether the date columns `dated` put the day or the month first.

    They are the rows with the largest first and the largest second number, since a number over 12
    must be a day.
    """
    rows: list[int] = []
    for label in dated:
        numbers = part[label].astype("str").str.extract(r"^\s*(\d\d?)\W+(\d\d?)\W").astype(float)
        rows += [int(np.nanargmax(n)) for _, n in numbers.items() if n.notna().any()]
    return part.iloc[rows]


def _keyed(specs: list[Hashable], samples: pd.DataFrame, part: pd.DataFrame) -> pd.DataFrame:
    """Add a column with each row's group key to a partition.

    `samples` are rows from the whole table that show whether dates put the day or the month first.
    They make every partition read dates in the same way.
    """
    whole = pd.concat([part, samples])
    segments = [segment(whole, spec).iloc[: len(part)] for spec in specs]
    keys = pd.array([json.dumps(key) for key in zip(*segments, strict=True)], dtype="str")
    buckets = {str(s.name): s.astype("str").array for s in segments if s.name not in part.columns}
    return part.assign(**buckets, **{_KEY: keys})


def _with_groups(part: pd.DataFrame, firsts: Any) -> pd.DataFrame:
    part = part.sort_values(_PLACE)
    groups = np.searchsorted(firsts, part.groupby(_KEY)[_PLACE].transform("min").to_numpy()) + 1
    return part.assign(**{GROUP: groups}).drop(columns=[_KEY, _PLACE])
