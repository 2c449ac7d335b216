"""Finds new topics: groups of similar recent rows that have hardly any earlier row among them.

The method is a scan statistic. Starting from each recent sentence, the other rows are visited from
the most similar outward. Wald's sequential test asks whether recent rows are far more common among
them than in the whole table. By Ville's inequality, with a Bonferroni correction for the number of
starting sentences, the chance of finding a topic is at most 5% if recent and earlier rows do not
differ.

The best group is then refined around its own centre. It counts as new only if earlier rows are
still rare in it. Otherwise it is an old topic that has grown.

The constants were chosen as docs/figures.md describes.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from toolkit.codebook import Code
from toolkit.embeddings import NGRAMS, Passages, Space, Vectors, unit
from toolkit.themes.describing import Describer
from toolkit.themes.keywords import distinctive_keywords
from toolkit.themes.scoring import Description, Flags, Scores

_FALSE_ALARMS = 0.05
_TESTED_RATIO = 20  # the alternative hypothesis: recent rows are this many times as dense
_LEAST_RATIO = 8  # a topic is new if its share of recent rows is this many times its earlier share
_FEWEST_ROWS, _SMALLEST_SHARE = 8, 0.01  # of the recent rows
_MOST_TOPICS, _MOST_GROUPS = 3, 8
_MOST_SEEDS, _NEAREST_ROWS = 1500, 100
_FITTING_ROUNDS = 4
_OUTSIDER_WEIGHT = 0.5  # in Rocchio's formula, of the nearest earlier rows
_LEAST_COSINE_SHARE = 0.35  # of the cosine of a group's most typical rows, that its other rows need
_NUMBER = re.compile(r"\s?\b[A-Za-z-]*\d[\dA-Za-z-]*|\d+")  # with any letters, as in "AB-1234"
_LEAST_FIT = 0.4  # the mean cosine between a topic's rows and a code that is about it
_WELL_CODED = 0.75  # the quantile of a code's earlier rows. Those that fit worst may be miscoded.
_SAME_TOPIC = 0.6  # the cosine between two groups' centres from which they are one topic


@dataclass(frozen=True, eq=False)
class Region:
    """A cone-shaped region of embedding space, which holds the sentences of one topic.

    A vector is inside if, after subtracting `middle` (the table's mean vector), its cosine with
    `direction` is at least `threshold`.
    """

    middle: Vectors
    direction: Vectors
    threshold: float

    def depths(self, passages: Passages) -> Scores:
        """How far inside the region each passage is. It is negative for those outside."""
        return np.asarray(unit(passages.vectors - self.middle) @ self.direction - self.threshold)


@dataclass(frozen=True, eq=False)
class NewTopic:
    """A group of recent rows that is unlike the earlier ones.

    Attributes:
        regions: The regions of embedding space that hold the topic's sentences.
        centre: A unit vector that points from the table's mean embedding to the mean of the topic's
            sentences.
        p_value: An upper bound on the chance of finding so clear a group, if recent and earlier
            rows do not really differ.
    """

    regions: list[Region]
    centre: Vectors
    p_value: float

    def passage_depths(self, passages: Passages) -> Scores:
        return np.asarray(np.max([region.depths(passages) for region in self.regions], axis=0))

    def depths(self, passages: Passages) -> Scores:
        """How typical of the topic each row is. The topic's rows are those at 0 or above."""
        return np.asarray(np.maximum.reduceat(self.passage_depths(passages), passages.starts))


async def new_topics_in(space: Space, is_recent: Flags) -> list[NewTopic]:
    """Find topics that occur in recent rows but hardly in earlier ones, the clearest first.

    `is_recent` has a flag for each row of `space.sample`. Recent rows can look different merely
    because of their order numbers or dates. So a topic is returned only if it is found again after
    all numbers are removed from the texts.
    """
    sample = space.sample
    topics = _topics_in(sample, is_recent)
    in_words = [_NUMBER.sub("", text) for text in sample.texts] if topics else sample.texts
    if in_words == sample.texts:
        return topics
    sample = replace(sample, texts=in_words, vectors=await space.embed(in_words))
    confirmed = np.zeros_like(is_recent)
    for topic in _topics_in(sample, is_recent):
        confirmed |= topic.depths(sample) >= 0
    return [topic for topic in topics if confirmed[topic.depths(space.sample) >= 0].mean() > 0.5]


def _topics_in(sample: Passages, is_recent: Flags) -> list[NewTopic]:
    topics: list[NewTopic] = []
    for group in _Scan(sample, is_recent).groups():
        if same := [topic for topic in topics if topic.centre @ group.centre > _SAME_TOPIC]:
            same[0].regions.extend(group.regions)
        else:
            topics.append(group)
    return topics[:_MOST_TOPICS]


async def is_covered(
    topic: NewTopic, space: Space, is_recent: Flags, code: Description, has_code: Flags
) -> bool:
    """Return whether an existing code already describes a topic that seems to be new.

    `has_code` flags the sample's rows that were given the code. Most of the topic's rows must be
    among them. That alone is not enough, since the code may only have been the least bad choice. So
    its description must also be similar to the topic's rows, and more so than to most of the
    earlier rows that have the code. With n-gram embeddings, which reflect only spelling, just that
    last comparison is made.
    """
    sample = space.sample
    in_topic, earlier = is_recent & (topic.depths(sample) >= 0), has_code & ~is_recent
    if has_code[in_topic].mean() <= 0.5:
        return False
    middle = topic.regions[0].middle
    parts = unit(await space.embed([code.in_full, *code.examples]) - middle)
    cosines = unit(sample.vectors - middle) @ unit([parts.mean(axis=0)])[0]
    fits = np.maximum.reduceat(cosines, sample.starts)
    if space.embedder.name != NGRAMS and fits[in_topic].mean() < _LEAST_FIT:
        return False
    if not earlier.any():
        return True
    return bool(fits[in_topic].mean() > np.quantile(fits[earlier], _WELL_CODED))


async def code_for(topic: NewTopic, space: Space, is_recent: Flags) -> Code:
    """Build a `Code` for a new topic, named after the words that set its rows apart."""
    sample = space.sample
    passages = np.flatnonzero((topic.passage_depths(sample) >= 0) & is_recent[sample.rows])
    keywords = await distinctive_keywords(space, passages)
    return Describer(sample, [""] * len(sample.texts), [passages]).new_code(keywords, passages)


class _Scan:
    """Searches a sample for new topics, one at a time. A recent row joins one topic at most."""

    def __init__(self, sample: Passages, is_recent: Flags) -> None:
        self._sample, self._is_recent = sample, is_recent
        self._middle = sample.vectors.mean(axis=0)
        self._vectors = unit(sample.vectors - self._middle)
        self._has_text = np.array([bool(text) for text in sample.texts])
        self._is_free = np.ones(len(is_recent), bool)
        # Longer rows are near more passages, so a wordier wave is expected to be nearer more often.
        share = max(is_recent.mean(), is_recent[sample.rows].mean())
        self._odds = share / (1 - share)
        alternative = _TESTED_RATIO * self._odds / (1 + _TESTED_RATIO * self._odds)
        self._log_ratios = np.where(
            is_recent, np.log(alternative / share), np.log((1 - alternative) / (1 - share))
        )

    def groups(self) -> Iterator[NewTopic]:
        seeds = np.flatnonzero(self._is_recent[self._sample.rows] & self._has_text)[:_MOST_SEEDS]
        if not len(seeds):
            return
        nearest = self._nearest_rows(seeds)
        for _ in range(_MOST_GROUPS):
            evidence = (self._log_ratios * self._is_free)[nearest].cumsum(axis=1)
            evidence[~self._is_free[self._sample.rows[seeds]]] = -np.inf
            best, last = np.unravel_index(evidence.argmax(), evidence.shape)
            if (p_value := len(seeds) * np.exp(-evidence[best, last])) > _FALSE_ALARMS:
                return
            found = nearest[best, : last + 1]
            region, rows = self._fitted(self._vectors[seeds[best]], found)
            centre = unit([self._mean_passage(rows[self._is_recent[rows]], region.direction)])[0]
            has_drifted = np.isin(found[self._is_open_recent(found)], rows).mean() < 0.5
            if self._is_new(rows) and not has_drifted:
                yield NewTopic([region], centre, float(p_value))
            self._is_free[np.union1d(found, rows)] = False
            self._is_free |= ~self._is_recent

    def _nearest_rows(self, seeds: NDArray[np.intp]) -> NDArray[np.intp]:
        """For each passage in `seeds`, list the most similar other rows, the most similar first.

        A row is as similar as its most similar passage.
        """
        cosines = self._by_row(self._vectors @ self._vectors[seeds].T).T.copy()
        cosines[np.arange(len(seeds)), self._sample.rows[seeds]] = -np.inf
        count = min(_NEAREST_ROWS, cosines.shape[1] - 1)
        nearest = np.argpartition(-cosines, count, axis=1)[:, :count]
        order = np.argsort(-np.take_along_axis(cosines, nearest, axis=1), axis=1, kind="stable")
        return np.take_along_axis(nearest, order, axis=1)

    def _fitted(
        self, direction: Vectors, rows: NDArray[np.intp]
    ) -> tuple[Region, NDArray[np.intp]]:
        """Refine a candidate topic, and return its region of embedding space and the rows in it.

        It repeats two steps. First, `direction` is turned toward the topic's recent rows, and away
        from the most similar earlier rows (Rocchio's method). Then the region's boundary is put
        where the excess of recent rows inside it is statistically strongest.
        """
        for _ in range(_FITTING_ROUNDS):
            members = rows[self._is_open_recent(rows)]
            inside = self._mean_passage(members, direction)
            order = np.argsort(-self._by_row(self._vectors @ inside), kind="stable")
            outsiders = order[~self._is_recent[order]][: len(members)]
            direction = unit([inside - _OUTSIDER_WEIGHT * self._mean_passage(outsiders, inside)])[0]
            cosines = self._by_row(self._vectors @ direction)
            order = np.argsort(-cosines, kind="stable")
            order = order[self._is_free[order]]
            # Far from the centre, a mere difference in style could put the recent rows first.
            least = _LEAST_COSINE_SHARE * cosines[order[:_FEWEST_ROWS]].mean()
            order = order[cosines[order] >= min(least, cosines[order[self._is_recent[order]][0]])]
            evidence = self._log_ratios[order].cumsum()
            rows = order[: np.where(self._is_recent[order], evidence, -np.inf).argmax() + 1]
        return Region(self._middle, direction, float(cosines[rows[-1]]) - 1e-6), rows

    def _is_open_recent(self, rows: NDArray[np.intp]) -> Flags:
        """Which of these rows are recent, and in no group yet."""
        return np.asarray(self._is_recent[rows] & self._is_free[rows])

    def _is_new(self, rows: NDArray[np.intp]) -> bool:
        recent = int(self._is_recent[rows].sum())
        is_sizeable = recent >= max(_FEWEST_ROWS, _SMALLEST_SHARE * self._is_recent.sum())
        return bool(is_sizeable and recent >= _LEAST_RATIO * self._odds * (len(rows) - recent))

    def _by_row(self, cosines: Scores) -> Scores:
        """Reduce `cosines`, which has a line for each passage, to each table row's maximum."""
        cosines[~self._has_text] = -1
        return np.asarray(np.maximum.reduceat(cosines, self._sample.starts))

    def _mean_passage(self, rows: NDArray[np.intp], direction: Vectors) -> Vectors:
        """Take from each of `rows` the passage most like `direction`, and average the vectors."""
        own = (self._vectors[self._sample.bounds[row]] for row in rows.tolist())
        return np.asarray(np.mean([each[(each @ direction).argmax()] for each in own], axis=0))
