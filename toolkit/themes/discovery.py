"""Find the themes of a table, by clustering the keywords that its rows use.

1. `keywords` finds the terms that passages are about.
2. Each keyword gets a vector, from its own embedding and from the passages that use it.
3. Leader clustering groups the keywords, commonest first, and centroid linkage merges the groups.
4. Groups that only describe the setting are left out, and those that the `thesaurus` takes for one
   theme are merged.
5. `describing` gives each group a name, a definition and examples.
6. The matcher codes the sample, and a theme that it cannot tell from a larger one joins that one.

Clustering keywords, and not passages, lets one sentence belong to several themes, and finds every
topic that many rows name. The constants were chosen as docs/figures.md describes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toolkit.codebook import Code, Codebook
from toolkit.embeddings import Passages, Space, Vectors, unit
from toolkit.presets import MAX_CODES
from toolkit.themes.describing import Describer, name_parts
from toolkit.themes.keywords import CLEAR, Keyword, centred, keywords_in
from toolkit.themes.matcher import Matcher, Matches
from toolkit.themes.scoring import Flags, Scores
from toolkit.themes.thesaurus import Topic
from toolkit.waiting import off_loop

_OWN_EMBEDDING_WEIGHT = 0.3  # the keyword's passages get the rest
# The cosine from which a keyword joins a group. A rare keyword's vector is noisy, which lowers all
# its cosines, so the threshold rises with the keyword's passages until it has `_RELIABLE` of them.
_JOIN_THRESHOLDS, _RELIABLE = (0.36, 0.48), 60
_MERGES = 0.5  # the cosine from which two groups are one
_OTHER_TOPIC = 0.1  # is taken off the cosine of two topics that the thesaurus keeps apart

_NAMING_SHARE = 0.3  # of a group's uses, that must be of keywords that can name it
_SETTING_SHARE = 0.45  # of a group's uses, from which it only describes the setting...
_ONLY_THEME_SHARE = 0.3  # ...unless this share of its rows would have no theme without it
# A theme needs this share of all mentions, or the smaller share if its topic is clear.
_LARGE_SHARE, _SMALLEST_SHARE = 0.028, 0.014
_FEWEST_ROWS, _SMALL_TABLE_SHARE = 12, 0.04  # it also needs so many rows, or this share of them
_MOST_THEMES = 20
_MOST_CANDIDATES = 2  # times the number of themes wanted
# A theme is part of a larger one if that is coded on this share of its passages, and is this near.
_PART_SHARE, _PART_COSINE = 0.6, 0.25
_TOPIC_PART_SHARE = 0.85  # the same share, for a theme that the thesaurus knows as a topic
_COVERED_SHARE = 0.5  # of a group's passages, from which one known code covers it


@dataclass(frozen=True, eq=False)
class _Group:
    """Keywords that belong together, the commonest first, and the vector of their cluster."""

    keywords: list[Keyword]
    vector: Vectors
    sample: Passages

    def __add__(self, other: "_Group") -> "_Group":
        keywords = sorted([*self.keywords, *other.keywords], key=lambda keyword: -keyword.rows)
        return _Group(keywords, self.vector + other.vector, self.sample)

    def without(self, keyword: Keyword) -> "_Group":
        return replace(self, keywords=[each for each in self.keywords if each is not keyword])

    def cosine(self, other: "_Group") -> float:
        return float(np.dot(*unit([self.vector, other.vector])))

    @cached_property
    def passages(self) -> NDArray[np.intp]:
        """The positions in the sample of the sentences that use any of the group's keywords.

        Keywords that only say where or when something happened are not counted.
        """
        uses = (each.term.passages for each in self.keywords if not each.is_setting)
        return np.unique([position for own in uses for position in own]).astype(np.intp)

    @cached_property
    def rows(self) -> set[int]:
        return set(self.sample.rows[self.passages].tolist())

    @cached_property
    def topic(self) -> Topic | None:
        """The thesaurus topic that the group is named after, or None."""
        return name_parts(self.keywords)[0].topic

    @property
    def is_mostly_setting(self) -> bool:
        in_setting = sum(each.rows for each in self.keywords if each.is_setting)
        return in_setting > _SETTING_SHARE * sum(each.rows for each in self.keywords)

    @property
    def is_clear(self) -> bool:
        """Whether the passages that use the group's keywords are clearly about those keywords."""
        topicality = [each.topicality for each in self.keywords]
        return bool(np.average(topicality, weights=[each.rows for each in self.keywords]) > CLEAR)

    @property
    def has_a_name(self) -> bool:
        """Whether enough of the keywords could name a theme. Verbs and adjectives mostly cannot."""
        naming = sum(each.rows for each in self.keywords if each.can_name)
        return naming > _NAMING_SHARE * sum(k.rows for k in self.keywords if not k.is_setting)


async def find_themes(
    space: Space, columns: Sequence[str], *, size: int | None, known: Codebook | None
) -> list[Code]:
    """Find the themes in a table's text, and return them as codes, the most common first.

    Args:
        space: Holds the embedded passages (sentences or clauses) of a sample of the table's rows.
        columns: The table column of each passage in the sample.
        size: The largest number of themes to return. If None, every theme that enough rows mention
            is returned, up to 20.
        known: Themes that this codebook already covers are left out.
    """
    keywords = await keywords_in(space)
    groups = await off_loop(_cluster, keywords, space.sample)
    groups = _largest_first(_merge_synonyms(_topics_among(groups)))
    wanted = (size or _MOST_THEMES) + len(known or ())
    groups = groups[: min(_MOST_CANDIDATES * max(wanted, _MOST_THEMES), MAX_CODES)]
    groups = _largest_first(await _merge_parts(groups, space, columns))
    if size is None:
        groups = _without_slight(groups, len(space.sample.wholes))
    if known:
        covered = (await _code_sample(known, space)).passage_scores > 0
        groups = [g for g in groups if covered[g.passages].mean(axis=0).max() < _COVERED_SHARE]
    return _first_of_each_name(_describe(groups, space, columns))[: size or _MOST_THEMES]


async def count_rows(book: Codebook, space: Space, copies: NDArray[Any]) -> list[float]:
    """Count how many rows have each code of `book`, by running the matcher on `space.sample`.

    A row may get several codes. `copies` has a weight for each row of the sample: the number of
    table rows that it represents.
    """
    counts: list[float] = (copies @ (await _code_sample(book, space)).chosen).tolist()
    return counts


def _largest_first(groups: list[_Group]) -> list[_Group]:
    return sorted(groups, key=lambda group: -len(group.rows))


def _without_slight(groups: list[_Group], table_rows: int) -> list[_Group]:
    fewest_rows = min(_FEWEST_ROWS, _SMALL_TABLE_SHARE * table_rows)
    mentions = sum(len(group.rows) for group in groups)
    groups = [group for group in groups if len(group.rows) >= fewest_rows]
    return [
        group
        for group in groups
        if len(group.rows) >= mentions * (_SMALLEST_SHARE if group.is_clear else _LARGE_SHARE)
    ]


def _describe(groups: list[_Group], space: Space, columns: Sequence[str]) -> list[Code]:
    describer = Describer(space.sample, columns, [group.passages for group in groups])
    return [describer.code(group.keywords, group.passages) for group in groups]


def _first_of_each_name(codes: list[Code]) -> list[Code]:
    by_name: dict[str, Code] = {}
    for code in codes:
        by_name.setdefault(code.name.casefold(), code)
    return list(by_name.values())


def _merge_synonyms(groups: list[_Group]) -> list[_Group]:
    """Merge the groups that the thesaurus takes for one theme, such as "wifi" and "internet".

    A keyword such as "sofa" that has strayed into another theme's group, such as "decor", moves to
    its own theme. Otherwise a book could have both "Seating" and "Decor and seating".
    """
    themes: dict[object, _Group] = {}
    for group in groups:
        key = group.topic.theme if group.topic else group
        themes[key] = themes[key] + group if key in themes else group
    for theme in [key for key in themes if isinstance(key, str)]:
        for keyword in themes[theme].keywords:
            own = keyword.topic.theme if keyword.topic and keyword.can_name else theme
            if own != theme and own in themes:
                themes[theme] = themes[theme].without(keyword)
                themes[own] += _Group([keyword], 0 * themes[own].vector, themes[own].sample)
    return list(themes.values())


async def _merge_parts(groups: list[_Group], space: Space, columns: Sequence[str]) -> list[_Group]:
    """Merge each theme into a larger one, if most of its sentences also match the larger one.

    A pair such as "wine" and "drinks" would otherwise count the same remarks twice in a report.
    Each group of keywords is one theme, and `groups` must be sorted from largest to smallest.
    """
    if len(groups) < 2:
        return groups
    codes = _describe(groups, space, columns)
    book = Codebook(_first_of_each_name(codes))
    positions = [book.names.index(book[code.name].name) for code in codes]
    coded = (await _code_sample(book, space)).passage_scores[:, positions] > 0
    shared = coded.T.astype(np.float32) @ coded
    merged = dict(enumerate(groups))
    for part in reversed(range(len(groups))):
        near = [at for at in range(part) if groups[at].cosine(groups[part]) > _PART_COSINE]
        whole = max(near, key=shared[part].__getitem__, default=None)
        if whole is None:
            continue
        least = _TOPIC_PART_SHARE if groups[part].topic else _PART_SHARE
        if shared[part, whole] > least * shared[part, part]:
            merged[whole] += merged.pop(part)
    return list(merged.values())


async def _code_sample(book: Codebook, space: Space) -> Matches:
    enum = book.preset(other=False).expected_json["code"]
    matcher = await Matcher.fit(enum, space, several=True)
    return await matcher.predict(space.sample)


def _cluster(keywords: list[Keyword], sample: Passages) -> list[_Group]:
    if not keywords:
        return []
    vectors = _keyword_vectors(keywords, sample)
    weighted = vectors * np.array([keyword.rows for keyword in keywords], np.float32)[:, None]
    apart = _OTHER_TOPIC * _are_other_topics(keywords)
    clusters = _centroid_linkage(_leader_clusters(keywords, weighted, apart), weighted, apart)
    return [
        _Group([keywords[at] for at in sorted(cluster)], weighted[cluster].sum(axis=0), sample)
        for cluster in clusters
    ]


def _keyword_vectors(keywords: list[Keyword], sample: Passages) -> Vectors:
    """Build a vector for each keyword, by which the keywords are clustered into themes.

    It concatenates the keyword's own embedding and the mean embedding of the sentences that use it.
    A sentence with many keywords gets less weight in that mean. Otherwise the items of a list, such
    as "crime, housing and roads", would look like one topic.
    """
    uses = [keyword.term.passages for keyword in keywords]
    keywords_per_passage = np.bincount(np.concatenate(uses), minlength=len(sample.texts))
    shares = centred(sample) / keywords_per_passage.clip(1)[:, None]
    contexts = unit([shares[own].sum(axis=0) for own in uses])
    own = np.array([keyword.vector for keyword in keywords])
    weight = _OWN_EMBEDDING_WEIGHT
    return np.hstack([weight**0.5 * own, (1 - weight) ** 0.5 * contexts])


def _are_other_topics(keywords: list[Keyword]) -> Flags:
    """For each two keywords, whether the thesaurus has them under different themes."""
    themes = np.array([k.topic.theme if k.topic and k.can_name else "" for k in keywords])
    return np.asarray((themes != themes[:, None]) & (themes != "") & (themes != "")[:, None])


def _leader_clusters(keywords: list[Keyword], vectors: Vectors, apart: Scores) -> list[list[int]]:
    """Put each keyword in the nearest cluster, or start a new one with it if none is near.

    Keywords that cannot start a cluster, such as most adjectives, come last.
    """
    can_lead = [keyword.can_name or keyword.is_setting for keyword in keywords]
    clusters: list[list[int]] = []
    sums = np.zeros_like(vectors)
    for at in sorted(range(len(keywords)), key=lambda at: not can_lead[at]):
        cosines = unit(sums[: len(clusters)]) @ unit([vectors[at]])[0]
        cosines -= apart[at, [cluster[0] for cluster in clusters]]
        uses = len(keywords[at].term.passages) * can_lead[at]
        if cosines.max(initial=0) > np.interp(uses, [0, _RELIABLE], _JOIN_THRESHOLDS):
            nearest = int(cosines.argmax())
        elif can_lead[at]:
            nearest = len(clusters)
            clusters.append([])
        else:
            continue
        clusters[nearest].append(at)
        sums[nearest] += vectors[at]
    return clusters


def _centroid_linkage(
    clusters: list[list[int]], vectors: Vectors, apart: Scores
) -> list[list[int]]:
    """Merge the two nearest clusters, again and again, until no two are near."""
    sums = np.array([vectors[cluster].sum(axis=0) for cluster in clusters])
    while len(clusters) > 1:
        leaders = [cluster[0] for cluster in clusters]
        cosines = np.triu(unit(sums) @ unit(sums).T - apart[np.ix_(leaders, leaders)], k=1)
        if cosines.max() < _MERGES:
            break
        first, second = divmod(int(cosines.argmax()), len(clusters))
        clusters[first] += clusters.pop(second)
        sums[first] += sums[second]
        sums = np.delete(sums, second, axis=0)
    return clusters


def _topics_among(groups: list[_Group]) -> list[_Group]:
    """Return the groups of keywords that are real topics, and drop the others.

    A group is dropped if it is mostly verbs and adjectives, or mostly words that only give the
    circumstances, such as places and times. A group of the second kind is kept if many of its rows
    mention no other topic. For example, "my card" is often only a circumstance, but it is the topic
    of "How do I activate my card?".
    """
    named = [group for group in groups if group.has_a_name]
    with_a_topic = {row for group in named if not group.is_mostly_setting for row in group.rows}
    return [
        group
        for group in named
        if not group.is_mostly_setting
        or len(group.rows - with_a_topic) > _ONLY_THEME_SHARE * len(group.rows)
    ]
