"""Extracts what a person wrote in a row, and splits it into passages: sentences or clauses.

The steps are: remove HTML; remove an e-mail's greeting, signature and quoted reply; split into
sentences; drop the boilerplate that many rows repeat; and remove placeholders such as "XXXX". The
result is only for the text analysis that runs on this machine. A language model is sent the cells
as they are.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from toolkit.text.emails import message_only
from toolkit.text.markup import without_markup
from toolkit.text.masks import without_masks
from toolkit.text.templates import Template

# Joins the cells of a row, so that one cell's signature does not hide the cells after it.
CELL_BREAK = "\n\f"

_TEMPLATE_SAMPLE = 1000  # rows
_LONGEST_UNSPLIT = 200  # characters
_SENTENCE_BREAK = re.compile(
    r"""(?<=[.!?…])(?<!\b\w\.)(?<!\b(?:Mr|Ms|Dr|St|vs)\.)\s+  # not after an initial or a title
    | (?<=[a-z]{2}[.!?])(?=[A-Z][a-z])                        # a full stop with no space after it
    | (?<=[。！？।]) | \n+""",
    re.VERBOSE,
)
# Words for "but" and "although", where praise often turns to complaint. Those of the second line
# need a comma before them, as they have other senses too: Portuguese "mais" means "more".
_CLAUSE_BREAK = re.compile(
    r"""(?:;|,?\s(?:but|although|whereas|pero|aunque|obwohl|tetapi|tapi|но|хотя))\s
    | ,\s(?:aber|allerdings|jedoch|mais|maar|ma|però|mas|porém|ama|fakat|однако|але)\s
    | ；| ，(?:但是?|不过|不過|可是|只是) | (?<=[すたん]が)、 | (?<=けど)、""",
    re.VERBOSE,
)
_PIECE = re.compile(r"(?=\S)(?:.{0,399}\S(?!\S)|.{1,200})")  # cuts a run-on text between words
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")


class Passage(NamedTuple):
    """A piece of a row's text, usually one sentence or clause.

    Attributes:
        text: The cleaned text, without HTML or placeholders such as "XXXX". This is what gets
            embedded.
        quote: The same piece exactly as it stands in the row, before any cleaning.
        start: The position of `quote` in the row.
    """

    text: str
    quote: str
    start: int


class _Span(NamedTuple):
    """A piece of cleaned text, with the start and end position of each character in its cell."""

    text: str
    starts: Sequence[int]
    ends: Sequence[int]
    cell_start: int

    def cut(self, start: int, end: int) -> "_Span":
        part = slice(start, end)
        return _Span(self.text[part], self.starts[part], self.ends[part], self.cell_start)

    def split(self, separator: re.Pattern[str]) -> Iterator["_Span"]:
        start = 0
        for match in separator.finditer(self.text):
            yield self.cut(start, match.start())
            start = match.end()
        yield self.cut(start, len(self.text))


class Reader:
    """Cleans the rows of one table and splits them into sentences, skipping boilerplate.

    Args:
        rows: The table's distinct texts, shuffled. The first 1,000 are searched for boilerplate
            that many rows repeat.

    Attributes:
        template: The boilerplate sentences and form labels that were found, and are skipped.
    """

    def __init__(self, rows: Sequence[str]) -> None:
        sample = [[span.text for span in _sentences(row)] for row in rows[:_TEMPLATE_SAMPLE]]
        self.template = Template.of(sample)

    def passages(self, row: str, *, split: bool = True) -> list[Passage]:
        """Clean a row's text, and split it into sentences and clauses.

        If `split` is false, a row of up to 200 characters stays in one piece. The list is never
        empty: a row with nothing but HTML tags or placeholders such as "XXXX" gives one passage
        with an empty text.
        """
        sentences = self._own_sentences(row)
        if not split and sum(len(span.text) + 1 for span in sentences) <= _LONGEST_UNSPLIT:
            return [_passage(row, sentences)]
        pieces = (_passage(row, [piece]) for span in sentences for piece in _clauses(span))
        distinct: dict[str, Passage] = {}
        for passage in pieces:
            if _LETTER_OR_DIGIT.search(passage.text):
                distinct.setdefault(passage.text, passage)
        return list(distinct.values()) or [_passage(row, sentences)]

    def sentences(self, row: str) -> list[str]:
        """Return a row's whole sentences, without HTML, e-mail signatures or boilerplate.

        Placeholders for private details, such as "XXXX", are left in.
        """
        return [span.text for span in self._own_sentences(row)]

    def text(self, row: str) -> str:
        """Return a row's text on one line, without HTML, e-mail signatures or boilerplate."""
        return _passage(row, self._own_sentences(row)).text

    def _own_sentences(self, row: str) -> list[_Span]:
        """Return a row's sentences, without the boilerplate that many of the table's rows repeat.

        If the row has nothing but boilerplate, all of its sentences are returned.
        """
        sentences = list(_sentences(row))
        own = (span.cut(self.template.covers(span.text), len(span.text)) for span in sentences)
        return [span for span in own if span.text] or sentences


def _sentences(row: str) -> Iterator[_Span]:
    cell_start = 0
    for cell in row.split(CELL_BREAK):
        plain = without_markup(cell)
        message = _Span(message_only(plain.text), plain.starts, plain.ends, cell_start)
        for sentence in map(_stripped, message.split(_SENTENCE_BREAK)):
            if sentence.text:
                yield sentence
        cell_start += len(cell) + len(CELL_BREAK)


def _stripped(span: _Span) -> _Span:
    return span.cut(len(span.text) - len(span.text.lstrip()), len(span.text.rstrip()))


def _clauses(sentence: _Span) -> Iterator[_Span]:
    for clause in sentence.split(_CLAUSE_BREAK):
        yield from (clause.cut(*piece.span()) for piece in _PIECE.finditer(clause.text))


def _passage(row: str, spans: list[_Span]) -> Passage:
    """Join the cleaned pieces `spans` of the text `row` into one `Passage`.

    The passage's `quote`, its original wording, must lie within one cell. So if the pieces come
    from several cells of the row, the quote covers only those in the first.
    """
    if not spans:
        return Passage("", row.strip(), len(row) - len(row.lstrip()))
    first = spans[0]
    last = [span for span in spans if span.cell_start == first.cell_start][-1]
    start, end = first.cell_start + first.starts[0], first.cell_start + last.ends[-1]
    return Passage(without_masks(" ".join(span.text for span in spans)), row[start:end], start)
