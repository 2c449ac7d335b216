"""The earlier run that `since=` compares with: finding it, and making sure the comparison is fair.

Two runs can be compared only if one coder, with one codebook, coded both. Otherwise a difference
between the coders would pass for a change in what people say.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from toolkit import counting
from toolkit.counting import Answers, Baseline
from toolkit.errors import ToolkitError
from toolkit.mentions import layouts
from toolkit.reporting.names import day_name
from toolkit.results.summary import Summary
from toolkit.run import Run

_RUN_AGAIN = "Run this analysis on the earlier table, and compare with that result."
# Two tables are versions of one if they differ in at most this part of their rows,
_MOST_EDITED = 0.1
# and if one is longer by fewer rows than a test would need, and by less than this part.
_FEW_ROWS, _MOST_GROWTH = 30, 0.05
_MOST_TABLES = 36


def answers_to_test(run: Run) -> Answers:
    """A run's answers, with what tests need in order to recognise rows and copies."""
    return replace(Summary(run).answers, keys=run.keys, text_lengths=run.text_lengths)


def baseline_of(run: Run, answers: Answers, since: Run | str) -> Baseline:
    """The earlier run, ready to be compared with. Refuses one that was coded differently."""
    earlier = since if isinstance(since, Run) else Run.saved(str(since), run.store)
    closed = [name for name in run.fields if run.question(name).codes]
    for name in closed:
        ours = run.question(name)
        if name not in earlier.fields or not ours.accepts_checks_of(earlier.question(name)):
            raise ToolkitError(
                f"The run {earlier.run_id} asked another question: its prompt or the values of "
                f"{name} differ. {_RUN_AGAIN}"
            )
    baseline = Baseline(answers_to_test(earlier), name_of(earlier))
    if counting.overlap_of(answers, baseline.answers).contains_earlier:
        return baseline  # the earlier rows are in this run, and are counted by its answers
    if (model := earlier.analysis.model.name) != run.analysis.model.name:
        raise ToolkitError(
            f"The run {earlier.run_id} was answered by {model}, so a change could come from the "
            f"model and not from the rows. {_RUN_AGAIN}"
        )
    edited = [name for name in closed if not _has_same_codes(run, earlier, name)]
    if edited:
        raise ToolkitError(
            f"The run {earlier.run_id} had other codes, definitions or examples for {edited[0]}, "
            f"so a change could come from the edit and not from the rows. {_RUN_AGAIN}"
        )
    return baseline


def name_of(run: Run) -> str:
    """How a brief refers to a run."""
    day = day_name(datetime.fromisoformat(run.about.started).date())
    return f"the run {run.run_id}, of {run.about.file_name or 'a table'} on {day}"


def last_run_before(run: Run) -> Run | None:
    """The run of the table that came before this run's table, among those in the same folder.

    It is never a later table, nor another version of this one. Tables are put in order by their
    dates where both have any, and otherwise by when each was first run.
    """
    ours, last_date = _rows_of(run), _last_date(run)
    earlier: list[tuple[Run, datetime | None]] = []
    is_past_this_table = False
    for other in _tables_in_the_folder(run):
        theirs = _rows_of(other)
        if _are_versions(ours, theirs):
            is_past_this_table = True
            continue
        if counting.overlap_of(theirs, ours).contains_earlier:
            continue
        their_date = _last_date(other)
        if last_date and their_date and last_date != their_date:
            is_earlier = their_date < last_date
        else:
            is_earlier = not is_past_this_table
        if is_earlier:
            earlier.append((other, their_date))
    if earlier and all(date for _, date in earlier):
        earlier.sort(key=lambda pair: pair[1] or datetime.min)
    return earlier[-1][0] if earlier else None


def _tables_in_the_folder(run: Run) -> Iterator[Run]:
    """The newest whole run of this question on each table, in the order they were first run."""
    folder, recipe = Path(run.about.source.get("path", "")).parent, run.analysis.to_dict()
    newest: dict[Any, str] = {}
    for saved in reversed([*run.store.runs.describe()]):
        source, counts = saved["about"]["source"], saved["counts"]
        if (
            all(saved["analysis"][key] == recipe[key] for key in ("preset", "columns"))
            and counts["done"]
            and not (counts["pending"] or source.get("partial"))
            and "path" in source
            and Path(source["path"]).parent == folder
        ):
            newest[source.get("digest"), source.get("sheet")] = saved["about"]["run_id"]
    for run_id in [*newest.values()][-_MOST_TABLES:]:
        with suppress(ToolkitError):  # a damaged run is no reason to stop this one
            yield Run.saved(run_id, run.store)


def _rows_of(run: Run) -> Answers:
    return Answers(run.frame, run.fields, run.numbers, keys=run.keys, text_lengths=run.text_lengths)


def _are_versions(one: Answers, other: Answers) -> bool:
    """Whether two tables are the same but for a few edits."""
    sizes, overlap = (len(one.frame), len(other.frame)), counting.overlap_of(one, other)
    return bool(
        overlap.shares_rows
        and overlap.seen.sum() >= min(max(sizes) * (1 - _MOST_EDITED), max(sizes) - 1)
        and max(sizes) - min(sizes) < min(_FEW_ROWS, _MOST_GROWTH * max(sizes))
    )


def _last_date(run: Run) -> datetime | None:
    """When a table ends, by its first column of dates. A few mistyped dates do not move it."""
    table = run.frame.select_dtypes("datetime")
    source = run.about.source
    if table.empty and "path" in source:
        with suppress(ToolkitError):
            again = run.read_again(source["path"])
            if again.attrs["source"]["digest"] == source.get("digest"):
                table = again.select_dtypes("datetime")
    dates = table.iloc[:, 0].dropna() if table.size else pd.Series()
    return dates.quantile(0.9) if len(dates) else None


def _has_same_codes(run: Run, earlier: Run, column: str) -> bool:
    examples = [
        layout.spec_of("code").get("examples") if layout else None
        for layout in (layouts(each.fields).get(column) for each in (run, earlier))
    ]
    is_comparable = run.question(column).is_comparable(earlier.question(column))
    return is_comparable and examples[0] == examples[1]
