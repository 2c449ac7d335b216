"""Writes the part of a report that shows the model's answer for each group of rows.

It applies to an analysis with `group_by`, which gives one answer for a group such as a store.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from toolkit.charts import short
from toolkit.counting import Answers
from toolkit.mentions import Spec, is_tone_scale
from toolkit.presets import held_by
from toolkit.reporting.brief import (
    WHAT_TO_FIX,
    WHERE_WORST,
    Block,
    Facts,
    Headline,
    Name,
    Note,
    Paragraph,
    Quote,
    Quotes,
    Section,
    Sentence,
)
from toolkit.reporting.names import counted, listed, period_name, value_name, words
from toolkit.run import Run, answer_values
from toolkit.tables import matching

_MOST_GROUPS, _MOST_NAMED = 40, 3
_WORST_FIRST = ("negative", "mixed", "neutral", "positive")
_GRAVEST_FIRST = ("critical", "urgent", "high", "medium", "normal", "low", "none")
_ACTION_WORDS = ("action", "recommend", "next_step")


class Group(NamedTuple):
    """The model's answer for one group of rows, such as all the reviews of one store.

    Attributes:
        position: The group's position in the run's table of answers.
        size: The number of input rows in the group.
        verdict: The name and value of the first field that rates the group on a known scale, such
            as ("Risk", "high"). None if there is no such field.
        gravity: The verdict's rank, for sorting: 0 is the worst, and better verdicts are higher.
        facts: (label, value) pairs for the other fields that hold a category, number or the like.
        texts: (label, text) pairs for the fields that hold free text.
        action: The text of the field that recommends an action, or "" if there is none.
    """

    name: str
    position: int
    size: int
    verdict: tuple[str, str] | None
    gravity: int
    facts: Sequence[tuple[str, str]]
    texts: Sequence[tuple[str, str]]
    action: str
    quotes: Sequence[Quote]


def groups_of(run: Run, answers: Answers) -> list[Group]:
    """Return a `Group` for each group of rows that the model answered.

    They are sorted with the worst rating (such as the highest risk) first, and then by size.
    """
    frame, schema = answers.final, run.analysis.preset.schema
    cells = {name: answer_values(frame[name]) for name in run.fields}
    names = _names(run)
    groups = []
    for at in np.flatnonzero(answers.done).tolist():
        values = {name: column[at] for name, column in cells.items()}
        rows = frame["quote_rows"].iloc[at] if "quote_rows" in frame else None
        texts = schema.quotes(schema.nest(values.values())) if rows else []
        pairs = zip(texts, rows or (), strict=False)
        quotes = [Quote(text, row, f"row {row}") for text, row in pairs if row is not None]
        size = int(frame["group_size"].iloc[at])
        groups.append(_group(names[at], at, size, values, run.fields, quotes))
    return sorted(groups, key=lambda group: (group.gravity, -group.size))


def group_headlines(groups: Sequence[Group]) -> Iterator[Headline]:
    """Yield up to two summary headlines about groups of rows, which are given worst first.

    One gives the action that the model suggests for the first group. The other names the groups
    that got the worst rating, unless all got the same.
    """
    if not groups:
        return
    first = groups[0]
    if first.action:
        lead = Sentence.of("For ", Name(first.name), ", the model suggests:")
        yield Headline(WHAT_TO_FIX, lead, Sentence.of(short(first.action, 300)))
    worst = [Name(group.name) for group in groups if group.verdict == first.verdict]
    if first.verdict and len(worst) < len(groups):
        label, value = first.verdict
        lead = Sentence.of(f"{label} is “{value}” for ", listed(worst, _MOST_NAMED), ".")
        yield Headline(WHERE_WORST, lead)


def group_sections(groups: Sequence[Group]) -> Iterator[Section]:
    for group in groups[:_MOST_GROUPS]:
        blocks: list[Block] = [Paragraph(Sentence.of(text), label) for label, text in group.texts]
        blocks += [Facts(group.facts)] * bool(group.facts)
        blocks += [Quotes("In their words", group.quotes)] * bool(group.quotes)
        if group is groups[:_MOST_GROUPS][-1] and len(groups) > _MOST_GROUPS:
            shown = f"These are the first {_MOST_GROUPS} of {len(groups):,} groups."
            blocks.append(Note(f"{shown} The workbook of answers has them all."))
        verdict = ": {} is “{}”".format(*group.verdict).lower() if group.verdict else ""
        yield Section(
            f"Group of {counted(group.size, 'row')}", group.name + verdict, blocks, "theme"
        )


def _names(run: Run) -> list[str]:
    """Return a display name for each group of rows, made from its values in the `group_by` columns.

    A value with no letters gets its column's name in front, as in "Store 17".
    """
    keys = [str(spec).partition(":")[0] for spec in run.analysis.group_by or ()]
    specs = zip(run.analysis.group_by or (), keys, strict=True)
    columns = [
        (
            matching(spec, run.frame)
            or matching(f"source.{key}", run.frame)
            or matching(key, run.frame)
        )
        for spec, key in specs
    ]

    def name_of(column: Any, cell: Any) -> str:
        text = period_name(short(cell, 80)) or "(blank)"
        return text if any(map(str.isalpha, text)) else f"{words(column)} {text}"

    parts = [
        [name_of(column, cell) for cell in answer_values(run.frame[column])]
        for column, *_ in filter(None, columns)
    ]
    return [", ".join(each) for each in zip(*parts, strict=True)] or [
        f"Group {number}" for number in run.numbers
    ]


def _group(
    name: str,
    position: int,
    size: int,
    values: dict[str, Any],
    fields: dict[str, Spec],
    quotes: list[Quote],
) -> Group:
    verdict, gravity, action = None, len(_GRAVEST_FIRST), ""
    facts, texts = [], []
    for field, value in values.items():
        item = held_by(fields[field])
        if value is None or item.get("quote") or not (text := _as_text(value, item)):
            continue
        if not verdict and text.lower() in (order := _order_of(fields[field])):
            verdict, gravity = (words(field), text), order.index(text.lower())
        elif item["type"] in ("string", "object"):
            texts.append((words(field), text))
            action = action or text * any(word in field.lower() for word in _ACTION_WORDS)
        else:
            facts.append((words(field), text))
    return Group(name, position, size, verdict, gravity, facts, texts, action, quotes)


def _order_of(spec: Spec) -> Sequence[str]:
    """Return the words of the known scale that an enum field uses, from the worst to the best.

    The known scales are sentiment ("negative" to "positive") and severity ("critical" to "none").
    Any other field gives an empty tuple.
    """
    if is_tone_scale(spec):
        return _WORST_FIRST
    values = {str(value).lower() for value in spec.get("values", ())}
    return _GRAVEST_FIRST if values <= {*_GRAVEST_FIRST} and values else ()


def _as_text(value: Any, spec: Spec) -> str:
    """Format an answer as one line of text.

    Parts of the answer that quote the input text are left out, since the report shows them
    separately.
    """
    if isinstance(value, list):
        return "; ".join(filter(None, (_as_text(item, spec) for item in value)))
    if isinstance(value, dict):
        parts = {key: held_by(part) for key, part in spec["properties"].items()}
        shown = (_as_text(value.get(k), part) for k, part in parts.items() if not part.get("quote"))
        return ", ".join(filter(None, shown))
    if isinstance(value, float):
        return f"{value:,.6g}"
    return "" if value is None else value_name(value)
