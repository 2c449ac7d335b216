"""What a result says of itself, wherever it is shown; and its scores, alone or beside others."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from toolkit import charts, counting
from toolkit.counting import Answers, Audit, Checks, Score
from toolkit.errors import ToolkitError
from toolkit.progress import duration
from toolkit.results.checks import UNNAMED, Book, Offer
from toolkit.results.crosstab import words
from toolkit.results.importing import Checked, from_run, given_checks, shared_rows
from toolkit.results.run import Run

_MOST_CHARTS, _MOST_VALUES = 4, 12
_NAMES = {"cost_usd": "Cost", "cache_hits": "From the cache", "seconds": "Time"}
_FORMATS: dict[str, Any] = {
    **dict.fromkeys(("accuracy", "low", "high"), "{:.1%}".format),
    **dict.fromkeys(("requests", "cache_hits", "tokens"), "{:,}".format),
    "kappa": "{:.2f}".format,
    "seconds": duration,
}


class Summary:
    """A run and its checks as they are now. The notebook, the panel and all exports read this."""

    def __init__(self, run: Run) -> None:
        self.run = run

    @cached_property
    def books(self) -> dict[str, Book]:
        return {column: Book(self.run, column) for column in self.run.fields}

    @cached_property
    def answers(self) -> Answers:
        """The table that every figure is counted from."""
        run = self.run
        size = run.about.source.get("population")
        checks = {column: found for column, (found, _) in self._checks.items() if found}
        population = size and size * len(run.frame) // len(run.units)
        answers = Answers(run.frame, run.fields, run.numbers, checks, self._audit(), population)
        return _with_rows_filled_in(answers) if checks.keys() == run.fields.keys() else answers

    @property
    def headline(self) -> str:
        return headline(self.run.counts, grouped=bool(self.run.analysis.group_by))

    @property
    def facts(self) -> list[str]:
        """Who answered and what it cost, in a few words each."""
        usage, analysis = self.run.usage, self.run.analysis
        who = [f"“{self.labels[name]}”" for name in analysis.columns if name in self.labels]
        who.append(f"{analysis.preset.name} by {analysis.model.name}")
        if analysis.uses_matcher:
            return [*who, duration(usage.seconds)]
        return [
            *who,
            f"{usage.requests:,} requests",
            f"{usage.cache_hits:,} from the cache",
            *(f"{count:,} answered by {name}" for name, count in self.run.answered_by.items()),
            f"{usage.input_tokens + usage.output_tokens:,} tokens",
            usage.cost_text(),
            duration(usage.seconds),
        ]

    @property
    def caveats(self) -> list[str]:
        """What anyone who reads the figures must know of the run."""
        about = self.run.about
        notes = [about.stopped] if about.stopped else []
        if hidden := about.source.get("hidden_rows"):
            rows = "rows of the sheet were" if hidden > 1 else "row of the sheet was"
            notes.append(f"{hidden:,} hidden {rows} left out.")
        if self.run.partial and about.source.get("limit"):
            notes.append(f"Only the first {len(self.run.units):,} were asked about.")
        if self.run.analysis.group_by:
            notes.append("Each row of the figures is one whole group.")
        if self.run.analysis.uses_matcher:
            notes.append("These answers come from a matcher, which goes by likeness of meaning.")
        return notes + about.notes

    @property
    def notes(self) -> list[str]:
        """The caveats, and what the analyst could do about checks."""
        notes = self.caveats
        source = self.run.about.source
        if size := source.get("population"):
            notes.append(
                f"A random sample of {source['sample']:,} of {size:,} rows (seed "
                f"{source['seed']}). Intervals include the sampling error."
            )
        if self.run.analysis.uses_matcher and not self.answers.checks:
            notes.append(
                "Nothing has been checked, and an unchecked matcher can be wrong on most rows. "
                "Check some in a review: it learns from them on the next run."
            )
        notes += [note for column in self.books for note in self.doubts(column)]
        return notes + [offer_text(offer) for offer in self.offers]

    @property
    def causes(self) -> list[tuple[Any, int]]:
        """Why rows failed, the commonest cause first."""
        frame = self.run.frame
        return list(frame["error"][frame["status"] == "error"].value_counts().items())

    @cached_property
    def offers(self) -> list[Offer]:
        return [offer for book in self.books.values() for offer in book.offers()]

    @cached_property
    def accuracy(self) -> list[Score]:
        """The score of each closed field that has random checks."""
        answers = self.answers
        checked = [column for column, checks in answers.checks.items() if len(checks.drawn)]
        closed = [path for path in answers.paths.values() if path.listed and not path.nets]
        return [counting.score(answers, path.name) for path in closed if path.column in checked]

    @cached_property
    def labels(self) -> dict[Hashable, str]:
        """The wording of the survey question behind a column, by its name here or in the file."""
        asked = self.run.about.source.get("questions") or {}
        return asked | {at: asked[name] for name, at in self.run.kept.items() if name in asked}

    def label(self, column: Hashable) -> str:
        return self.labels.get(column, str(column))

    def doubts(self, column: str) -> list[str]:
        return self._checks[column][1]

    def answers_with(self, field: str, checked: Checked | None) -> Answers:
        if checked is None:
            return self.answers
        book = self.books[self.run.column(field)]
        checks = {**self.answers.checks, book.column: given_checks(book, checked)}
        return replace(self.answers, checks=checks)

    def chart(self, field: str) -> str:
        """A field's shares: with intervals where there are any, else with counts."""
        table = counting.shares(self.answers, field)
        title = field
        if "low" in table or self.run.column(field) in self.answers.checks:
            title += f", {table.attrs['note']}"
        if len(table) > _MOST_VALUES:
            table = table.nlargest(_MOST_VALUES, "share")
            title += f": the {_MOST_VALUES} commonest"
        caption = "{share:.0%} " + (
            "({low:.0%} to {high:.0%})" if "low" in table else "({count:,})"
        )
        lengths = table["share"] / (table["share"].max() or 1)
        captions = map(caption.format_map, table.to_dict("records"))
        return charts.bar_chart(title, zip(table.index, lengths, captions, strict=True))

    def html(self, rows: pd.DataFrame) -> str:
        """The notebook's display, which ends with these first rows."""
        fields = list(self.answers.listed) if self.run.counts["done"] else []
        unused = [name for name in ("warnings", "error") if not (rows[name] != "").any()]
        page = charts.render(
            "result.html",
            summary=self,
            charts=[self.chart(field) for field in fields[:_MOST_CHARTS]],
            rows=rows.drop(columns=unused),
            more=len(self.run.frame) - len(rows),
        )
        return str(page)

    @cached_property
    def _checks(self) -> dict[str, tuple[Checks | None, list[str]]]:
        return {column: book.checks() for column, book in self.books.items()}

    def _audit(self) -> Audit | None:
        run = self.run
        if "guess" not in run.units:
            return None
        guesses = enumerate(run.units["guess"].to_numpy()[run.places()])
        flatten = run.analysis.preset.schema.flatten
        rows = {row: flatten(guess) for row, guess in guesses if isinstance(guess, dict)}
        by_column = {c: {row: rows[row][n] for row in rows} for n, c in enumerate(run.fields)}
        return Audit(np.flatnonzero(run.frame["answered_by"] == "classifier").tolist(), by_column)


class Evaluation(Score):
    """`accuracy` on `checked` random rows, with its 95% interval from `low` to `high`.

    A list is right only as a whole; its `kappa` and `f1` are taken over all values at once.
    `by_value` has each value's precision, recall and F1. `confusion` counts rows by their checked
    value (down) and the model's answer (across), and is None for a list.
    """

    @classmethod
    def of(cls, run: Run, score: Score) -> "Evaluation":
        return cls(*score._replace(wrong=_listing(run, score.wrong)))

    @property
    def disagreements(self) -> pd.DataFrame:
        """The rows that the model got wrong, with their numbers and sent cells."""
        return self.wrong

    def __repr__(self) -> str:
        return f"{self.field}: {self.summary()} on {self.checked:,} checked rows"

    def summary(self) -> str:
        """The accuracy and its interval, in words.

        Example:
            print(result.evaluate("code").summary())
        """
        return f"{self.accuracy:.1%} right (95% interval {self.low:.1%} to {self.high:.1%})"

    def _repr_html_(self) -> str:
        shown = np.sort(np.argsort(self.by_value["f1"].to_numpy(), kind="stable")[:_MOST_VALUES])
        scores = self.by_value.iloc[shown].reset_index(names="value")
        for name in ("precision", "recall", "f1"):
            scores[name] = scores[name].map("{:.0%}".format, na_action="ignore")
        confusion = None if self.confusion is None else self.confusion.iloc[shown, shown]
        parts = {"evaluation": self, "scores": scores, "confusion": confusion, "words": words}
        return str(charts.render("evaluation.html", **parts))


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """`frame` has the columns `first`, `second` and so on; `differences` lists where they disagree.

    `agreement` is the share of rows with the same answer. `verdict` says which is better.
    """

    field: str
    agreement: float
    verdict: str
    frame: pd.DataFrame
    differences: pd.DataFrame
    _costs: Sequence[str] = ()

    @classmethod
    def of(cls, runs: Sequence[Run], field: str, checked: Checked | None) -> "Comparison":
        match = counting.compare([*_aligned(runs, field, checked)], field)
        facts = [_facts(run) for run in runs]
        for known, score in zip(facts, match.scores, strict=False):
            known |= {n: getattr(score, n) for n in ("checked", "accuracy", "low", "high", "kappa")}
        frame = pd.DataFrame(dict(zip(match.names, facts, strict=True)), dtype=object)
        differences = _listing(runs[0], match.differences)
        costs = [run.usage.cost_text() for run in runs]
        return cls(field, match.agreement, match.verdict, frame, differences, costs)

    def __repr__(self) -> str:
        return f"{self._headline()}\n{self.verdict}\n{self._shown().to_string(index=False)}"

    def _repr_html_(self) -> str:
        parts = {"headline": self._headline(), "facts": self._shown(), "words": words}
        return str(charts.render("comparison.html", comparison=self, **parts))

    def _headline(self) -> str:
        who = "the two" if self.frame.shape[1] == 2 else "all"
        return f"{words(self.field)}: {who} agree on {self.agreement:.1%} of rows."

    def _shown(self) -> pd.DataFrame:
        rows = []
        for name, row in self.frame.iterrows():
            cells = self._costs if name == "cost_usd" else map(_FORMATS.get(str(name), str), row)
            rows.append([_NAMES.get(str(name), words(name)), *cells])
        return pd.DataFrame(rows, columns=["", *self.frame])


def headline(counts: dict[str, int], *, grouped: bool) -> str:
    states = {"error": "failed", "skipped": "skipped as blank", "pending": "pending"}
    rest = [f"{counts[status]:,} {word}" for status, word in states.items() if counts[status]]
    done = f"{counts['done']:,} of {sum(counts.values()):,} {'groups' if grouped else 'rows'} done"
    return ", ".join([done, *rest])


def offer_text(offer: Offer) -> str:
    made = "from Rowsight 0.1.0" if offer.source == UNNAMED else "made under other wording"
    return (
        f"{offer.rows:,} of these rows have checks of {offer.field} {made}. If they answer this "
        f'question too, take them with result.import_checks("{offer.source}").'
    )


def _with_rows_filled_in(answers: Answers) -> Answers:
    """A failed row to which a person gave every value counts as answered."""
    whole = set.intersection(*({*checks.values} for checks in answers.checks.values()))
    filled = np.isin(np.arange(len(answers.done)), list(whole)) & ~answers.done
    if not filled.any():
        return answers
    columns = {
        name: answers.final[name].where(filled, answers.frame[name]) for name in answers.fields
    }
    status = answers.frame["status"].mask(filled, "done")
    return replace(answers, frame=answers.frame.assign(**columns, status=status))


def _aligned(runs: Sequence[Run], field: str, checked: Checked | None) -> Iterator[Answers]:
    """The runs in the first one's order, all with the same checks."""
    if len({len(run.frame) for run in runs}) > 1:
        raise ToolkitError("These results hold different rows. Run both on the same table.")
    # In a shorter list of values, the very checks that show what it lacks could not stand.
    fullest = max(runs, key=lambda run: len(run.wording(field).values))
    if checked is None:
        checks = _checks_of_all(Book(fullest, field), runs)
    else:
        book = Book(runs[0], field)
        book.wording = fullest.wording(field)
        checks = given_checks(book, checked)
    for run in runs:
        frame = run.frame.iloc[shared_rows(runs[0], run, least=1)]
        yield Answers(frame, run.fields, runs[0].numbers, {run.column(field): checks})


def _checks_of_all(book: Book, runs: Sequence[Run]) -> Checks:
    """As the book would have them after an import from each run, in the first run's order."""
    for run in runs:
        entries, draws = from_run(book, run, shared_rows(book.run, run, least=1))
        book.entries |= entries
        book.draws += draws
    checks = book.checks()[0] or Checks({})
    at = shared_rows(book.run, runs[0], least=1)
    return Checks(
        {int(at[row]): value for row, value in checks.values.items()},
        at[list(checks.drawn)].tolist(),
        at[list(checks.unsure)].tolist(),
        checks.draw_of_each(len(at))[np.argsort(at)],
    )


def _facts(run: Run) -> dict[str, Any]:
    usage = run.usage
    return {
        "preset": run.analysis.preset.name,
        "model": run.analysis.model.name,
        "requests": usage.requests,
        "cache_hits": usage.cache_hits,
        "tokens": usage.input_tokens + usage.output_tokens,
        "cost_usd": usage.cost_usd,
        "seconds": usage.seconds,
    }


def _listing(run: Run, values: pd.DataFrame) -> pd.DataFrame:
    """Values by position, with their rows' numbers and sent cells in front."""
    rows = values.index.to_numpy(dtype=np.intp)
    cells = pd.DataFrame(run.sent(rows), index=values.index)
    cells = cells.rename(columns={name: f"source.{name}" for name in [*values, "row_number"]})
    cells.insert(0, "row_number", run.numbers[rows])
    joined = pd.concat([cells, values], axis=1).set_axis(run.frame.index[rows])
    # pandas cannot sort or join on a name that both the index and a column have.
    joined = joined.rename_axis(None) if joined.index.name == "row_number" else joined
    return joined.sort_values("row_number")
