"""Which saved runs a result can be compared with."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from toolkit.checks import shared_rows
from toolkit.errors import ToolkitError, listening
from toolkit.question import OTHER, Question
from toolkit.recipe import Recipe
from toolkit.run import Run

_MOST_RUNS = 200


def rival_runs(run: Run, field: str) -> list[str]:
    """The ids of the runs that answered the same question about the same rows, newest first."""
    codes, rivals = set(run.question(field).codes) - {OTHER}, []
    for saved, recipe in _runs_of_the_same_text(run):
        theirs = _question(recipe, field)
        is_as_long = sum(saved["counts"].values()) == len(run.frame)
        if theirs and is_as_long and 2 * len(codes & set(theirs.codes)) >= len(codes):
            with suppress(ToolkitError):
                other = Run.saved(saved["about"]["run_id"], run.store)
                shared_rows(run, other, least=1)
                rivals.append(other.run_id)
    return rivals


def earlier_runs(run: Run) -> list[str]:
    """Return the ids of complete runs that asked the same thing about other data, newest first.

    These are the candidates for the option `since=` of `findings`. That option may still refuse
    one, as when it used a different model.
    """
    earlier = []
    for saved, recipe in _runs_of_the_same_text(run):
        source = saved["about"]["source"]
        is_same_file = run.sheet_id == (source.get("digest"), source.get("sheet"))
        pairs = ((run.question(name), _question(recipe, name)) for name in run.checkable)
        is_same_question = all(theirs and ours.accepts_checks_of(theirs) for ours, theirs in pairs)
        if is_same_question and not is_same_file and not source.get("partial"):
            earlier.append(saved["about"]["run_id"])
    return earlier


def _runs_of_the_same_text(run: Run) -> Iterator[tuple[dict[str, Any], Recipe]]:
    """Yield the other saved runs that analysed a column of the same name as one in this run.

    Each is a pair: the run's stored description, and its analysis settings (a `Recipe`).
    """
    sent = set(map(str, run.analysis.columns))
    for saved in islice(run.store.runs.describe(), _MOST_RUNS):
        if saved["about"]["run_id"] == run.run_id or not saved["counts"]["done"]:
            continue
        if not sent.isdisjoint(map(str, saved["analysis"]["columns"])):
            try:
                with listening():  # the run has already given its warnings
                    recipe = Recipe.from_dict(saved["analysis"])
            except ToolkitError:
                continue
            yield saved, recipe


def _question(recipe: Recipe, column: str) -> Question | None:
    names = {column: name for name, column in recipe.column_names()[0].items()}
    return Question.of(recipe.preset, names[column]) if column in names else None
