"""Finds boilerplate: the sentences that a form or a mail template repeats across a table's rows.

Repetition alone proves nothing, since many people write "The app keeps crashing." Dropping a real
complaint would be worse than keeping some boilerplate. So a repeated sentence counts as boilerplate
only if there is another sign too, such as wording that is typical of forms, or a fixed place at the
start or end of the rows.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Self

_FEWEST_ROWS = 5
_NEARLY_ALL, _MOST, _FEW = 0.9, 0.5, 0.02  # shares of the rows
_TOO_LONG_FOR_CHANCE = 16  # words: two people do not write this many alike on their own
# Such as "Message: " before a sentence. In "Delivery: slow", the label is needed for the topic.
_LABEL = re.compile(r"\w[\w ]{1,30}: +(?=\S+ \S+ \S)")
# What forms, help desks and letters say about the message itself. 0 stands for any number.
_FORM_WORDING = re.compile(
    r"""^(?:
        (?:thank\ you|thanks)\ for\ (?:contacting|reaching|getting\ in|your\ (?:time|feedback))
      | (?:please\ )?do\ not\ reply | please\ (?:describe|tell\ us|rate) | this\ is\ an\ automat
      | (?:this|the\ following)\ (?:\w+\ ){1,2}(?:was|is|has\ been)\ (?:submitted|generated)
      | (?:submitted|sent|posted)\ (?:via|through|from|using)
      | your\ (?:request|ticket|case|feedback)\b | (?:ticket|case|ref\w*)\W*(?:id|number)?\W*0\W*$
      | (?:to|click\ here\ to)\ unsubscribe | if\ you\ (?:are\ not\ the|(?:have\ )?received\ this)
      | we\ (?:value|appreciate)\ your | registered\ (?:in\ england|office)
      | i\ hope\ (?:this\ \w+\ finds\ you|you\ are\ (?:doing\ )?well) | i\ look\ forward\ to\ hear
    ) | reply\ above\ this\ line | all\ rights\ reserved""",
    re.VERBOSE,
)


class Template(NamedTuple):
    """The boilerplate sentences and form labels that a table's rows repeat.

    Both are stored in lower case, with each number replaced by 0.
    """

    sentences: set[str]
    labels: set[str]

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]]) -> Self:
        """Find a table's boilerplate. `rows` has the list of sentences of each distinct row."""
        return cls(_template_sentences(rows), _form_labels(rows))

    def covers(self, sentence: str) -> int:
        """Return how many characters at the start of a sentence are boilerplate.

        That is its full length for a boilerplate sentence, the length of the label if it starts
        with a form label such as "Message: ", and otherwise 0.
        """
        if self.sentences and _key(sentence) in self.sentences:
            return len(sentence)
        label = _LABEL.match(sentence)
        return label.end() if label and _key(label[0]) in self.labels else 0


def _key(sentence: str) -> str:
    """Normalise a sentence for comparison: lower case, single spaces, and 0 for any number."""
    return re.sub(r"\d+", "0", " ".join(sentence.casefold().split())).rstrip(".!")


def _form_labels(rows: Sequence[Sequence[str]]) -> set[str]:
    labels = ({_key(found[0]) for found in map(_LABEL.match, row) if found} for row in rows)
    counts = Counter(label for row in labels for label in row)
    return {label for label in counts if counts[label] >= max(_FEWEST_ROWS, _MOST * len(rows))}


def _template_sentences(rows: Sequence[Sequence[str]]) -> set[str]:
    keys = [list(dict.fromkeys(map(_key, sentences))) for sentences in rows]
    counts = Counter(key for row in keys for key in row)
    alone = Counter(row[0] for row in keys if len(row) == 1)
    repeated = {
        key: count / len(rows)
        for key, count in counts.items()
        if count >= _FEWEST_ROWS and alone[key] < _MOST * count
    }
    certain = {
        key
        for key, share in repeated.items()
        if share >= _NEARLY_ALL or key.endswith(":") or _FORM_WORDING.search(key)
    }
    rest = [[key for key in row if key not in certain] for row in keys]
    common = {key: share for key, share in repeated.items() if share >= _FEW}
    return certain | _framing(rest, common)


def _framing(rows: list[list[str]], shares: dict[str, float]) -> set[str]:
    """Return the repeated sentences that look like a fixed opening or closing of the rows.

    `rows` has each row's sentences, and `shares` maps each repeated sentence to the share of rows
    that have it. A sentence qualifies if it is nearly always part of the same opening or closing,
    and either half of the rows have it or that opening or closing is too long to recur by chance.
    Sentences that make up the whole of some row are not returned, since they are that row's
    message.
    """
    suspects = {
        key
        for key, words in _fixed_runs(rows, set(shares)).items()
        if shares[key] >= _MOST or words >= _TOO_LONG_FOR_CHANCE
    }
    return suspects - {key for row in rows if suspects.issuperset(row) for key in row}


def _fixed_runs(rows: list[list[str]], repeated: set[str]) -> dict[str, int]:
    """Find the `repeated` sentences that are part of a standard opening or closing of the rows.

    An opening is a sequence of repeated sentences at the very start of a row, and a closing is one
    at the very end. For example, many rows may end with "Thank you. We will reply soon." A sentence
    is returned if at least 90% of its occurrences are within one and the same opening or closing.

    Returns:
        For each such sentence, the number of words in the whole opening or closing that has it.
    """
    counts = Counter(key for row in rows for key in row)
    runs: Counter[tuple[bool, tuple[str, ...]]] = Counter()
    for row in rows:
        for from_end in (False, True):
            ordered = row[::-1] if from_end else row
            for length, key in enumerate(ordered, 1):
                if key not in repeated:
                    break
                runs[from_end, tuple(ordered[:length])] += 1
    words: defaultdict[str, int] = defaultdict(int)
    for (_, run), count in runs.items():
        for key in run:
            if count >= _NEARLY_ALL * counts[key]:
                words[key] = max(words[key], len(" ".join(run).split()))
    return words
