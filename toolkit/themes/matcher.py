"""The matcher: assigns the codes of one answer field to rows, without a language model.

It splits each row into passages (sentences or clauses), and then works in three steps. First,
`scoring` measures how similar each passage is to each code's description. Second, `teaching`
adjusts those scores, using a person's yes-or-no answers to "Is this passage about this code?".
Third, `coder` adjusts each row's scores, using the rows whose codes a person has reviewed in full.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from toolkit.embeddings import Passages, Space, in_own_order, unit
from toolkit.mentions import Mention
from toolkit.themes.coder import MOST_EXAMPLES, Coder, Field, Kernel, Rows
from toolkit.themes.scoring import DescriptionScorer, Flags, Scores
from toolkit.themes.teaching import Evidence, PassageClassifier, sigmoid
from toolkit.waiting import off_loop

BEST_FIRST_SCORE = 0.8  # below the 1 of a check, so that checks can outweigh a first score
_CERTAIN = 8.0  # the log-odds of a passage that a person has answered "yes" for

# One code goes by a row's whole meaning. A list goes more by the words that are in the row.
KERNEL_FOR_ONE_VALUE = Kernel(decay=3, spelling=0.25, ridge=0.05, first_scores=0.3)
_KERNEL_FOR_LISTS = Kernel(decay=1, spelling=0.5, ridge=0.07)


class YesOrNo(NamedTuple):
    """A person's `answer` to whether `text[start:end]` is about `code`."""

    text: str
    code: Any
    start: int
    end: int
    answer: bool


@dataclass(frozen=True)
class Lessons:
    """What a person has taught the matcher about one answer column. Rows are keyed by their text.

    Attributes:
        checks: For each row that a person has reviewed, the codes (and any tones) that are right
            for it.
        unjudged: For a reviewed row, the codes that were added or redefined after the review, so
            that it says nothing about them.
        answers: The person's yes-or-no answers on whether a sentence is about a code, oldest first.
    """

    checks: Mapping[str, Sequence[Mention]] = field(default_factory=dict)
    unjudged: Mapping[str, Collection[Any]] = field(default_factory=dict)
    answers: Sequence[YesOrNo] = ()

    @property
    def checked_texts(self) -> list[str]:
        """The texts of the reviewed rows to train on. Of over 4,000, a random 4,000 are used."""
        return in_own_order(self.checks)[:MOST_EXAMPLES]


class Matches(NamedTuple):
    """The matcher's answers for some rows. There is a column for each code.

    Attributes:
        chosen: Whether each row gets each code. A row may get none.
        scores: How well each row fits each code, roughly from 0 to 1.
        confidence: How far each row is from getting a different answer, from 0 to 1.
        passage_scores: The log-odds that each passage is about each code.
    """

    chosen: Flags
    scores: Scores
    confidence: Scores
    passage_scores: Scores


class Matcher:
    """Assigns codes to rows by comparing their text with each code's description.

    It uses embeddings and no language model, and can learn from a person's reviews. Create one with
    `Matcher.fit`.

    Attributes:
        codes: The values that it chooses among, in the order of the columns of `Matches`.
    """

    def __init__(
        self,
        codes: list[Any],
        space: Space,
        scorer: DescriptionScorer,
        *,
        several: bool,
        may_be_none: bool,
    ) -> None:
        self.codes, self._space, self._scorer = codes, space, scorer
        self._several = several
        self._has_none_column = may_be_none and not self._several
        self._classifiers: dict[int, PassageClassifier] = {}
        self._answers: Sequence[YesOrNo] = ()
        if self._several:
            self._field = Field(len(codes), threshold=BEST_FIRST_SCORE / 2)
        else:
            self._field = Field(len(codes) + self._has_none_column)
        self._coder = Coder([self._field], _KERNEL_FOR_LISTS if several else KERNEL_FOR_ONE_VALUE)

    @classmethod
    async def fit(
        cls,
        enum: Mapping[str, Any],
        space: Space,
        *,
        several: bool,
        may_be_none: bool = True,
        lessons: Lessons | None = None,
    ) -> Self:
        """Make a matcher for the table that `space` was made from.

        Args:
            enum: The codes as `values`, with any `definitions` and `examples`.
            space: Embeds the table's texts, and holds a sample of them.
            several: Whether a row may get more than one code.
            may_be_none: Whether a row may get no code. With `several` it always may.
            lessons: What a person has said about the table's rows.
        """
        scorer = await DescriptionScorer.of(enum, space, several=several)
        matcher = cls(list(enum["values"]), space, scorer, several=several, may_be_none=may_be_none)
        await matcher.learn(lessons or Lessons())
        return matcher

    async def learn(self, lessons: Lessons) -> None:
        """Train on a person's yes-or-no answers about sentences, then on fully reviewed rows."""
        self._answers = [answer for answer in lessons.answers if answer.code in self.codes]
        if self._answers:
            passages = await self._space.read(in_own_order(a.text for a in self._answers))
            evidence = await self.evidence(passages)
            self._classifiers = {
                column: PassageClassifier.of(evidence[column], answers)
                for column, answers in self.located(self._answers, passages).items()
            }
        if lessons.checks:
            passages = await self._space.read(lessons.checked_texts)
            examples = self._rows(passages, await self.passage_scores(passages))
            targets = np.array([self._targets(text, lessons) for text in passages.wholes])
            await off_loop(self._coder.fit, examples, targets)

    async def predict(self, passages: Passages) -> Matches:
        """Choose the codes of each row whose sentences are in `passages`.

        A row that a person has reviewed is predicted as if that review were not in the training
        data, so that the reviews can still measure the accuracy.
        """
        passage_scores = await self.passage_scores(passages)
        scores, chosen, margins = await off_loop(
            self._coder.predict, self._rows(passages, passage_scores)
        )
        if nearest := self._scorer.nearest:
            # An answer that adapting to the table has changed is in doubt.
            unadapted = self._row_chances(passages, nearest.score_unadapted(passages))
            doubt = BEST_FIRST_SCORE * (unadapted - self._row_chances(passages, passage_scores))
            margins = self._field.margins(scores + doubt / 2)
        codes = slice(len(self.codes))
        return Matches(chosen[:, codes], scores[:, codes], margins.clip(max=1), passage_scores)

    async def evidence(self, passages: Passages) -> list[Evidence]:
        """Return, for each code, the input that is needed to learn it from yes-or-no answers.

        That is each passage's vector, and the log-odds that the passage is about the code, judged
        from the code's description alone.
        """
        return self._evidence(passages, await self._scorer.score(passages))

    def located(self, answers: Iterable[YesOrNo], passages: Passages) -> dict[int, dict[int, bool]]:
        """Find which of `passages` each of a person's yes-or-no `answers` refers to.

        Returns {position of the code: {position of the passage: answer}}. Answers about other rows
        are left out.
        """
        row_of = {text: row for row, text in enumerate(passages.wholes)}
        found: dict[int, dict[int, bool]] = {}
        for text, code, start, end, answer in answers:
            if text in row_of:
                position = passage_at(passages, row_of[text], start, end)
                found.setdefault(self.codes.index(code), {})[position] = answer
        return found

    def _evidence(self, passages: Passages, first_scores: Scores) -> list[Evidence]:
        vectors = self._scorer.background.removed_from(passages.vectors)
        log_odds = first_scores if self._several else first_scores - _best_rival(first_scores)
        return [Evidence(vectors, column) for column in log_odds.T]

    async def passage_scores(self, passages: Passages) -> Scores:
        """Return the log-odds that each passage is about each code.

        They start from the passage's similarity to the code's description, and are adjusted by what
        was learned from a person's yes-or-no answers.
        """
        scores = await self._scorer.score(passages)
        if not self._classifiers:
            return scores
        evidence, taught = self._evidence(passages, scores), scores.copy()
        for column, classifier in self._classifiers.items():
            taught[:, column] += classifier.corrections(evidence[column])
        ceiling = np.abs(taught).max(axis=1) + _CERTAIN
        for column, answers in self.located(self._answers, passages).items():
            for position, answer in answers.items():
                taught[position, column] = ceiling[position] * (1 if answer else -1)
        return taught

    def _rows(self, passages: Passages, passage_scores: Scores) -> Rows:
        vectors = passages.vectors if self._several else passages.placed
        means = unit(passages.means(self._scorer.background.removed_from(vectors)))
        chances = self._row_chances(passages, passage_scores)
        return Rows(means, passages.row_texts, BEST_FIRST_SCORE * chances)

    def _row_chances(self, passages: Passages, passage_scores: Scores) -> Scores:
        """The probability that each row has each code.

        If rows get a single code, a last column may hold the probability that none fits.
        """
        best = np.maximum.reduceat(passage_scores, passages.starts)
        if self._several:
            return sigmoid(best)
        # A row's one code goes by its best passage and by all of them.
        overall = (best + passages.means(passage_scores)) / 2
        if self._has_none_column:  # "none" comes first only if no passage fits any code
            overall = np.column_stack([overall, overall.max(axis=1) - best.max(axis=1)])
        odds = np.exp(overall - overall.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def _targets(self, text: str, lessons: Lessons) -> list[float]:
        right = {mention.code for mention in lessons.checks[text]}
        unjudged = lessons.unjudged.get(text, ())
        targets = [np.nan if code in unjudged else float(code in right) for code in self.codes]
        if not self._has_none_column:
            return targets
        has_a_code = any(code in right for code in self.codes)
        return [*targets, np.nan if unjudged and not has_a_code else float(not has_a_code)]


def passage_at(passages: Passages, row: int, start: int, end: int) -> int:
    """Find the passage of a row that overlaps most with the row's characters `start` to `end`.

    Returns its position in `passages`.
    """
    own = passages.bounds[row]

    def overlap(position: int) -> int:
        own_start, own_end = span_of(passages, position)
        return min(end, own_end) - max(start, own_start)

    return max(range(own.start, own.stop), key=overlap)


def span_of(passages: Passages, position: int) -> tuple[int, int]:
    """Where a passage starts and ends in its row's text."""
    start = passages.offsets[position]
    return start, start + len(passages.quotes[position])


def _best_rival(scores: Scores) -> Scores:
    """For each passage and code, return the highest score that any other code has for that passage.

    The result is at least 0, which is the score of having no code.
    """
    second, first = np.sort(np.pad(scores, [(0, 0), (0, 1)]))[:, -2:].T[:, :, None]
    return np.asarray(np.where(scores == first, second, first))
