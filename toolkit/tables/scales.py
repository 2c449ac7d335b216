"""Recognising survey answers that have an order, and sorting them.

Examples are "Disagree" to "Agree", "4 stars", and ranges such as "18-29". Scales in words are
recognised only in English. In other languages, the order must come from the user or from an SPSS
file's value labels.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from numbers import Real
from typing import Any

from toolkit.errors import ToolkitError
from toolkit.messages import bare

Points = Mapping[str, float]
"""The number that each label of a scale stands for."""

# Anything longer, or more varied, is free text or a list of names, and not a scale.
_LONGEST_LABEL, _MOST_LABELS = 120, 200

_NO_OPINION = re.compile(
    r"(i )?(do ?n['o]?t|cannot|can't) (know|say|remember|recall)\b.*|dk|n/?a|dk/\w+|not sure"
    r"|unsure|no (opinion|answer|response)|not (applicable|answered|asked|stated)|does not apply"
    r"|(i )?(prefer|rather) not to \w+|refused|declined?( to \w+)?|unknown|missing|skipped"
    r"|wei(ß|ss) nicht|keine angabe|ne sai[st] pas|no s[eé]|no sabe.*|não sei|non so"
    r"|weet niet|затрудняюсь ответить|не знаю"
)
_NEUTRAL = re.compile(r"neither\b.*|neutral|undecided|(about )?the same|no change|mixed")

# The numbers of these two tables only put words in order. A scale's points are their ranks.
_NEGATIONS = {"not at all": -3, "not": -2, "not very": -1, "not so": -1, "not too": -1}
_INTENSITIES = {
    **dict.fromkeys(("slightly", "a little", "a bit", "mildly"), 1),
    **dict.fromkeys(("somewhat", "tend to", "partly", "rather"), 2),
    **dict.fromkeys(("moderately", "fairly"), 3),
    "": 4,
    **dict.fromkeys(("quite", "mostly"), 5),
    **dict.fromkeys(("very", "strongly", "much", "highly", "a lot"), 6),
    **dict.fromkeys(("extremely", "completely", "totally", "definitely"), 7),
}
_MODIFIERS = sorted(filter(None, [*_NEGATIONS, *_INTENSITIES]), key=len, reverse=True)
_OPPOSITES = {
    "bad": "good",
    "poor": "good",
    "difficult": "easy",
    "hard": "easy",
    "negative": "positive",
    "worse": "better",
    "oppose": "support",
    "dislike": "like",
}
_POSITIVE_WORDS = {
    *_OPPOSITES.values(),
    *("agree", "approve", "satisfied", "likely", "important", "happy", "helpful", "safe"),
    *("comfortable", "favorable", "favourable", "effective", "clear", "friendly", "useful"),
}
# Each step lists its synonyms. A step marked with * has a number even if nobody chose it.
_LADDERS = (
    "terrible|awful, very poor|very bad, *poor|bad, below average,"
    " *fair|only fair|ok|okay|average|acceptable|satisfactory|neutral, above average, *good,"
    " very good|great, excellent, outstanding|exceptional",
    "*never, almost never|very rarely, *rarely|seldom, occasionally, *sometimes,"
    " *often|frequently, very often|usually|most of the time, almost always, always",
    "very low, *low, *medium|moderate, *high, very high",
)

_NUMBER = r"-?\d{1,3}(?:[.,]\d\d?)?"
_OUT_OF = re.compile(rf"({_NUMBER}) ?(?:/|\D* of ) ?(\d+)\D*")
_NUMBER_FIRST = re.compile(rf"[(\[]?\+?({_NUMBER})\b(?:\D*[^\W\d]\D*)?")
_NUMBER_LAST = re.compile(rf"\D*[^\W\d]\D*(?:[(\[]({_NUMBER})[)\]]|[-–:=] (\d\d?))")
_STARS = re.compile("[★⭐]+☆*")

_AMOUNT = re.compile(r"(?<![\w-])(\d+(?:[,. ]\d{3})*(?:\.\d+)?) ?([km]\b)?")
_BELOW = re.compile(r"<|≤|\b(under|below|less|fewer|up to|younger)\b")
_ABOVE = re.compile(r">|≥|\+|\b(over|above|more|older)\b")
_FROM_TO = re.compile(r"\d[km]? ?(-|–|to( under)?) ?[$€£¥₽]?\d")
_DAYS_IN = {"minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30, "year": 365}


def simplified(label: object) -> str:
    """A label without its letter case, extra spaces and final full stop, for comparing labels."""
    return " ".join(str(label).casefold().replace("’", "'").split()).removesuffix(".")


def is_no_opinion(label: object) -> bool:
    """Whether an answer declines to rate, as "Don't know" and "99 - Refused" do."""
    if len(str(label)) > _LONGEST_LABEL:
        return False
    return bool(_NO_OPINION.fullmatch(re.sub(r"^[\d\W]+|[\d\W]+$", "", simplified(label))))


def points_from(given: object, option: str) -> dict[str, float]:
    """Convert a user's rating scale to a mapping from each answer to its number.

    The scale is such a mapping already, or a list of answers from low to high, numbered from 1.
    """
    if isinstance(given, list | tuple) and all(isinstance(label, str) for label in given):
        given = {label: number for number, label in enumerate(given, 1)}
    if isinstance(given, Mapping) and len(given) > 1 and all(map(is_number, given.values())):
        return {str(label): float(number) for label, number in given.items()}
    raise ToolkitError(
        "In ",
        bare(option),
        ', list the answers from low to high, as in ["Cold", "Warm", "Hot"], or give each its '
        f'number, as in {{"Cold": 1, "Hot": 3}}. It is now {given!r}.',
    )


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def numbered_points(labels: Iterable[str]) -> dict[str, float]:
    """Map each rating label that contains a number to that number.

    "4/5", "4 stars" and "★★★★☆" each give 4, and "10 - Very likely" gives 10. The result is empty
    if the labels mix scales, as "4/5" and "4/10" do.
    """
    points, tops = {}, set()
    for label in (label for label in labels if len(label) <= _LONGEST_LABEL):
        text = simplified(label).replace("\ufe0f", "")
        if found := _OUT_OF.fullmatch(text):
            tops.add(found[2])
        if found := found or _NUMBER_FIRST.fullmatch(text) or _NUMBER_LAST.fullmatch(text):
            points[label] = float((found[1] or found[2]).replace(",", "."))
        elif _STARS.fullmatch(text):
            points[label] = len(text.rstrip("☆"))
    return points if len(tops) < 2 else {}  # 4/5 and 4/10 are not on one scale


def worded_points(labels: Collection[str]) -> dict[str, float]:
    """Map survey answers such as "Disagree" and "Agree" to their points on a known rating scale.

    The scale that fits the most labels is used, numbered from 1 at its negative end. Labels that
    are not on it are left out. The result is empty unless at least two different points are found.
    """
    if len(labels) > _MOST_LABELS:
        return {}
    texts = {label: simplified(label) for label in labels}
    distinct = set(texts.values())
    words = Counter(_split(text)[1] for text in distinct)
    candidates = [
        *(_two_sided(distinct, word) for word in sorted(_POSITIVE_WORDS)),
        *(_one_sided(distinct, word) for word, count in sorted(words.items()) if count > 1),
        *(_ladder(distinct, ladder) for ladder in _LADDERS),
    ]
    best = max(candidates, key=len)
    if len(set(best.values())) < 2:
        return {}
    return {label: best[text] for label, text in texts.items() if text in best}


@lru_cache(maxsize=_MOST_LABELS)
def _split(text: str) -> tuple[str, str]:
    """Split a rating label into its modifier and its main word, such as "very" and "likely"."""
    for modifier in _MODIFIERS:
        if text.startswith(f"{modifier} "):
            return modifier, text.removeprefix(f"{modifier} ")
        if text.endswith(f" {modifier}"):
            return modifier, text.removesuffix(f" {modifier}")
    return "", text


def _two_sided(texts: Collection[str], positive: str) -> dict[str, float]:
    """Map each text that fits a scale like "Strongly disagree" to "Strongly agree" to its point.

    `positive` is the scale's positive word, such as "agree". The negative and the positive half of
    the scale get the same number of points.
    """
    levels = {}
    for text in texts:
        modifier, word = _split(text)
        is_negative = positive in (_OPPOSITES.get(word), re.sub("^(dis|un|in)(?=.)", "", word))
        if _NEUTRAL.fullmatch(text):
            levels[text] = 0
        elif modifier in _INTENSITIES and (word == positive or is_negative):
            levels[text] = _INTENSITIES[modifier] * (1 if word == positive else -1)
    return _ranked(levels, also=[-level for level in levels.values()])


def _one_sided(texts: Collection[str], word: str) -> dict[str, float]:
    """Number the texts that fit a scale such as "Not at all useful" to "Extremely useful"."""
    modifiers = _NEGATIONS | _INTENSITIES
    levels = {text: modifiers[_split(text)[0]] for text in texts if _split(text)[1] == word}
    if len(levels) < 3 and not any(level < 0 for level in levels.values()):
        return {}
    return _ranked(levels | dict.fromkeys(filter(_NEUTRAL.fullmatch, texts), 0))


def _ladder(texts: Collection[str], ladder: str) -> dict[str, float]:
    """Number the texts that fit a scale with a word for each step, like "Poor" to "Excellent"."""
    steps = ladder.split(", ")
    levels = {word: at for at, step in enumerate(steps) for word in step.lstrip("*").split("|")}
    always = [at for at, step in enumerate(steps) if step.startswith("*")]
    return _ranked({text: levels[text] for text in texts if text in levels}, also=always)


def _ranked(levels: Mapping[str, int], also: Iterable[int] = ()) -> dict[str, float]:
    steps = sorted({*levels.values(), *also})
    return {text: steps.index(level) + 1 for text, level in levels.items()}


def in_order(labels: Sequence[Any], known: Points | None = None) -> list[Any]:
    """Sort a column's distinct values as a reader expects to see them.

    Args:
        labels: The values.
        known: The numbers of the labels, if the file or the user gave them. Otherwise, worded
            scales and ranges such as "18-29" and "60+" are recognised, and the rest is sorted
            alphabetically. Answers such as "Don't know" come last.
    """
    labels = sorted(labels, key=_alphabetical)
    if known:
        numbers = {simplified(label): number for label, number in known.items()}
        unlabelled = {simplified(label): label for label in labels if is_number(label)}
        numbers = unlabelled | numbers
        return sorted(labels, key=lambda label: numbers.get(simplified(label), math.inf))
    if len(labels) > _MOST_LABELS:
        return labels
    labels.sort(key=is_no_opinion)
    texts = [label for label in labels if isinstance(label, str) and not is_no_opinion(label)]
    recognisers: list[Callable[[list[str]], Points]] = [_ranges, numbered_points, worded_points]
    for recognise in recognisers if texts else ():
        if len(points := recognise(texts)) >= 0.75 * len(texts):
            return _sorted_by(labels, points, has_numbers=recognise is not worded_points)
    return labels


def _sorted_by(labels: list[Any], points: Points, has_numbers: bool) -> list[Any]:
    numbers = {label: label for label in labels if is_number(label)}
    if numbers and not has_numbers:
        points = labelled_ends(points, numbers)
    places = numbers | dict(points)
    return sorted(labels, key=lambda label: places.get(label, math.inf))


def labelled_ends(worded: Points, numbers: Collection[float]) -> dict[str, float]:
    """Give numbers to the two worded ends of a scale such as "Poor", 2, 3, 4, "Excellent".

    `worded` maps the two labels to their rank. The lower label gets one less than the smallest of
    `numbers`, and the higher one more than the largest: here 1 and 5. Returns an empty dict unless
    there are exactly two labels and at least one number.
    """
    if len(worded) != 2 or not numbers:
        return {}
    low, high = sorted(worded, key=worded.__getitem__)
    return {low: min(numbers) - 1, high: max(numbers) + 1}


def _ranges(labels: Iterable[str]) -> dict[str, float]:
    """Map range labels such as "18-29" to the number at which each starts, for sorting.

    "Under 18" gets a number just below 18, and "Over 60" one just above 60. The result is empty if
    the labels are not ranges.
    """
    starts, has_range, units = {}, False, {}
    for label in labels:
        text = simplified(label)
        if not (found := _AMOUNT.search(text)):
            continue
        digits = re.sub(r"[,. ](?=\d{3}(?!\d))", "", found[1])
        start = float(digits) * {"k": 1e3, "m": 1e6, None: 1}[found[2]]
        if unit := re.search("|".join(_DAYS_IN), text):
            units[label] = _DAYS_IN[unit[0]]
        is_between, is_below = _FROM_TO.search(text), _BELOW.search(text)
        if not is_between and (is_below or _ABOVE.search(text)):
            start += -0.001 if is_below else 0.001
        has_range |= bool(is_between or is_below or _ABOVE.search(text))
        starts[label] = start
    if len(units) == len(starts):  # so that "6-11 months" comes before "1-2 years"
        starts = {label: start * units[label] for label, start in starts.items()}
    return starts if has_range and not any(map(_is_period, starts)) else {}


def _is_period(label: str) -> bool:
    return bool(re.match(r"\d{4}-[QW]?\d\d?\b", label))


def _alphabetical(label: Any) -> tuple[bool, Any]:
    """Return a sort key that puts numbers before texts, and "wave 9" before "wave 10"."""
    if isinstance(label, str):
        return True, re.sub(r"\d+", lambda digits: digits[0].zfill(20), label)
    return False, label
