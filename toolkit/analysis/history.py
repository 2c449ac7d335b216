"""Past runs: listed, and reopened without their source file or any call."""

from typing import Any

import pandas as pd

from toolkit.analysis.recipe import Analysis
from toolkit.analysis.result import About, Result
from toolkit.models import Usage
from toolkit.store import runs

_COLUMNS = "run_id started input preset model rows done failed pending cost_usd stopped".split()  # noqa: SIM905


def history() -> pd.DataFrame:
    """The saved runs, newest first."""
    return pd.DataFrame(map(_line, runs.describe_runs()), columns=_COLUMNS)


def open_run(run_id: str) -> Result:
    """A past run's result, to view, count and export."""
    saved, tables = runs.load_run(run_id)
    analysis, usage = Analysis.from_dict(saved["analysis"]), Usage(**saved["usage"])
    frame, units, members = tables["frame"], tables["units"], tables.get("members")
    return Result(frame, analysis, About(**saved["about"]), usage, units, members)


def _line(saved: dict[str, Any]) -> tuple[Any, ...]:
    about, analysis, counts = About(**saved["about"]), saved["analysis"], saved["counts"]
    names = (about.file_name, analysis["preset"]["name"], analysis["model"]["name"])
    rows = (sum(counts.values()), counts["done"], counts["error"], counts["pending"])
    return (about.run_id, about.started, *names, *rows, saved["usage"]["cost_usd"], about.stopped)
