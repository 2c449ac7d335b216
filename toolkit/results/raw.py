"""The raw JSON: every source row with its answer, whole and uncut."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from toolkit.files import StrPath, atomic_write
from toolkit.results.shares import answer_values
from toolkit.tables import plain_values

if TYPE_CHECKING:
    from toolkit.results.result import Result

FORMAT = 1

_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
_ROWS_AT_ONCE = 50_000


def write(result: "Result", path: StrPath) -> Path:
    # Inside a JSON string, the escape of half a character is valid as it stands.
    with (
        atomic_write(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        metadata = json.dumps(_metadata(result), ensure_ascii=False, indent=1)
        file.write(f'{{"metadata": {metadata},\n"rows": [')
        for position, row in enumerate(_rows(result)):
            file.write(f"{',' if position else ''}\n{_to_json(row)}")
        file.write("\n]}\n")
    return Path(path).expanduser()


def _metadata(result: "Result") -> dict[str, Any]:
    about = result.about
    return {
        "format": FORMAT,
        "version": about.version,
        "run_id": about.run_id,
        "started": about.started,
        "input": about.file_name or None,
        "model": result.analysis.model.name,
        "address": about.address,
        "prompt": about.prompt,
        "analysis": result.analysis.to_dict(),
        "counts": result.counts,
        "usage": asdict(result.usage),
        "stopped": about.stopped or None,
    }


def _rows(result: "Result") -> Iterator[dict[str, Any]]:
    frame = result.numbered()
    if result.members is not None:
        frame = result.members.merge(frame, on="group_number")
    exact = {*result.fields, "warnings", "error"}
    names = [str(label) for label in frame.columns]
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        part: pd.DataFrame = frame.iloc[start : start + _ROWS_AT_ONCE]
        columns = [(answer_values if n in exact else plain_values)(c) for n, c in part.items()]
        for values in zip(*columns, strict=True):
            yield dict(zip(names, values, strict=True))
