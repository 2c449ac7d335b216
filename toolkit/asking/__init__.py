"""Gets the answers for a table's rows: from the cache, a model, or a cheaper method.

The cheaper methods are the matcher, packing, the cascade and the semantic cache.
"""

from functools import partial

from toolkit.asking.asker import CANCELLED, Asker, Stop, converse, stopped_askers
from toolkit.asking.cascade import by_cascade
from toolkit.asking.engine import Answerer, Engine, Tally, by_model
from toolkit.asking.estimate import Estimate, estimate, pace_of
from toolkit.asking.matcher import by_matcher, fields_to_match
from toolkit.asking.memory import NON_ANSWER, Outcome
from toolkit.asking.packing import by_packs
from toolkit.asking.plan import (
    FileTable,
    Payload,
    Plan,
    Selection,
    Table,
    make_plan,
    masked,
    row_numbers,
    source_of,
)
from toolkit.asking.semantic import by_similar_rows
from toolkit.recipe import Recipe


def answerers(recipe: Recipe) -> list[Answerer]:
    """List the functions that get the answers for an analysis, in the order in which to call them.

    `recipe` holds the analysis's settings. If it turns on a cheaper method, such as packing, that
    comes first. The last function asks the model about every row that is still unanswered.
    """
    if recipe.cascade:
        return [partial(by_cascade, settings=recipe.cascade), by_model]
    if recipe.semantic_cache:
        return [partial(by_similar_rows, settings=recipe.semantic_cache), by_model]
    if recipe.pack:
        return [partial(by_packs, settings=recipe.pack), by_model]
    return [by_model]
