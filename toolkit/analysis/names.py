"""The names of a result's columns, where the table's or the answer's clash with ours."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolkit.analysis.recipe import Analysis

OUR_COLUMNS = ("status", "warnings", "error", "row_number")


def column_names(
    analysis: "Analysis", kept: Iterable[Hashable]
) -> tuple[dict[str, str], dict[Hashable, Hashable]]:
    """The frame's names for answers and kept columns. In a clash ours win, then the answer's."""
    ours = set(OUR_COLUMNS)
    if analysis.group_by:
        ours |= {"group_number", "group_size"}
    ours |= set(shortcut_columns(analysis))
    answers = _unclashed(list(analysis.preset.schema.columns), "answer", ours)
    return answers, _unclashed(list(kept), "source", ours | {*answers.values()})


def shortcut_columns(analysis: "Analysis") -> list[str]:
    if analysis.semantic_cache:
        return ["answered_by", "similarity"]
    return ["answered_by"] if analysis.cascade else []


def _unclashed(wanted: list[Any], prefix: str, taken: set[str]) -> dict[Any, Any]:
    names: dict[Any, Any] = {}
    for label in wanted:
        name = label
        while str(name) in taken or (name != label and name in (*wanted, *names.values())):
            name = f"{prefix}.{name}"
        names[label] = name
    return names
