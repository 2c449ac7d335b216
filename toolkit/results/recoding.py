"""Codes an earlier run's rows again with a later run's matcher, so that the two can be compared.

The matcher adapts to its table and learns from people's checks. So two of its runs may code the
same text differently, even with the same codebook.
"""

from copy import copy
from dataclasses import replace
from datetime import datetime

import pandas as pd

from toolkit.asking import NON_ANSWER, Plan, make_plan
from toolkit.asking.matcher import match_plan, needs_other_encoder
from toolkit.checks import lessons_of
from toolkit.errors import ToolkitError, listening
from toolkit.recipe import Recipe
from toolkit.run import Run, assemble


def coded_alike(run: Run, earlier: Run) -> tuple[Run, Run]:
    """Code the rows of both runs again with one matcher, and return copies with the new answers.

    The matcher is set up as it was for `run`, and learns only from checks made before `run`
    started. So the answers of `run` normally stay the same. It is still coded again, in case an
    older version of the matcher made it. Nothing is saved.
    """
    ours = run.analysis
    recipe = Recipe(ours.preset, ours.columns, model=ours.model, redact=ours.redact)
    if earlier.analysis.group_by or len(earlier.analysis.columns) != len(recipe.columns):
        raise ToolkitError(
            f"The run {earlier.run_id} read other columns, or groups of rows. Run this analysis on "
            "the earlier table, and compare with that result."
        )
    tables = [_text_of(each, recipe) for each in (run, earlier)]
    with listening():  # each run has given its warnings already
        plans = [make_plan(recipe, table) for table in tables]
        background = run.plan or plans[0]
        if needs_other_encoder(plans[1], background):
            background = make_plan(recipe, pd.concat(tables, ignore_index=True))
        # The start time is rounded down to a second.
        until = datetime.fromisoformat(run.about.started).timestamp() + 1
        lessons = lessons_of(background, run.store, until)
        outcomes = [match_plan(plan, lessons, run.store, background) for plan in plans]
    for plan, own in zip(plans, outcomes, strict=True):
        for slot in plan.non_answers:
            own[slot] = NON_ANSWER
    coded = [assemble(plan, own, slice(None)) for plan, own in zip(plans, outcomes, strict=True)]
    return _with_answers(run, coded[0], plans[0]), _with_answers(earlier, coded[1], plans[1])


def _text_of(run: Run, recipe: Recipe) -> pd.DataFrame:
    """Return a table of the cells that `run` coded, with the column names that `recipe` expects.

    `recipe` is the settings of the analysis that will code them again. Raises an error if the cells
    are no longer available.
    """
    rows = run.sent(range(len(run.frame)))
    if any(key and not cells for key, cells in zip(run.keys.tolist(), rows, strict=True)):
        raise ToolkitError(
            "The matcher must code both tables alike to compare them, but the run "
            f"{run.run_id} did not keep its text, and its file has changed or gone. Run the "
            "analysis on that table again, and compare with the new result. To avoid this, keep "
            "the text column, or leave each table in a file of its own."
        )
    names, wanted = [*map(str, run.analysis.columns)], [*map(str, recipe.columns)]
    table = pd.DataFrame(rows, columns=wanted if {*names} == {*wanted} else names, dtype=object)
    return table.set_axis(recipe.columns, axis="columns")


def _with_answers(run: Run, coded: pd.DataFrame, plan: Plan) -> Run:
    """Return a copy of a run whose answers are replaced by `coded`. Its rows and checks stay."""
    recipe = copy(plan.recipe)
    recipe.passthrough = run.analysis.passthrough
    frame = run.frame.assign(**{str(name): cells.array for name, cells in coded.items()})
    units = pd.DataFrame({"number": run.numbers, "key": run.keys, "length": run.text_lengths})
    return replace(run, frame=frame, analysis=recipe, units=units, plan=None)
