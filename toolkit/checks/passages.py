"""Find the passage behind each code of some rows, so that a person can check them quickly."""

import asyncio
from typing import Any

from toolkit.asking.matcher import space_for
from toolkit.checks.lessons import lessons_of
from toolkit.checks.teacher import teachable_fields
from toolkit.mentions import Mention, layouts
from toolkit.run import Places, Run
from toolkit.text.reader import CELL_BREAK
from toolkit.themes.matcher import Lessons
from toolkit.waiting import in_thread

Quotes = dict[Any, list[str]]


def passages_behind(run: Run, column: str, rows: Places) -> list[Quotes]:
    """For each of these rows, map each of its codes to the quotes that support it.

    The quotes are taken from the model's answer. If the answer has none and came from the local
    matcher, the passage that best fits each code is looked up now.
    """
    if not (layout := layouts(run.fields).get(column)):
        return [{} for _ in rows]
    mentions = [layout.read(cell) for cell in run.frame[column].iloc[rows]]
    if "quote" not in layout.keys and column in teachable_fields(run):
        texts = [_text(cells) for cells in run.sent(rows)]
        best = in_thread(asyncio.run, _best_passages(run, column, texts)).result()
        mentions = [
            [mention._replace(quote=quotes.get(mention.code)) for mention in own]
            for own, quotes in zip(mentions, best, strict=True)
        ]
    return [*map(_by_code, mentions)]


async def _best_passages(run: Run, name: str, texts: list[str]) -> list[dict[Any, str]]:
    """For each of `texts`, map each code of the column `name` to the passage that fits it best.

    Only these texts are embedded, and not the run's whole table, which keeps it quick.
    """
    taught = lessons_of(run.plan, run.store) if run.plan else {}
    space = await space_for(run.analysis, texts, run.store.vectors)
    answers_only = Lessons(answers=taught.get(name, Lessons()).answers)
    matcher = await teachable_fields(run)[name].matcher(space, answers_only)
    passages = await space.read(texts)
    scores = await matcher.passage_scores(passages)
    best = (own.start + scores[own].argmax(axis=0) for own in passages.bounds)
    return [
        {code: passages.quotes[at] for code, at in zip(matcher.codes, row, strict=True)}
        for row in best
    ]


def _text(cells: dict[str, Any]) -> str:
    return CELL_BREAK.join(str(cell) for cell in cells.values() if cell is not None)


def _by_code(mentions: list[Mention]) -> Quotes:
    quotes: Quotes = {}
    for code, _, quote in mentions:
        if quote and quote not in quotes.get(code, ()):
            quotes.setdefault(code, []).append(quote)
    return quotes
