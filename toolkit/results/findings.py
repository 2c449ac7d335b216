"""Findings as sentences, tables and a brief to hand on."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from toolkit import counting
from toolkit.counting import BLANK, Answers, Counter, Period, Where
from toolkit.errors import ToolkitError, check_number
from toolkit.files import StrPath, atomic_write, check_not_input
from toolkit.results.crosstab import Crosstab, period_name, render, scope_of, words
from toolkit.tables import Block, BlockSheet, Sheet, write_workbook

_COLUMNS = [
    "kind",
    "field",
    "value",
    "segment",
    "figure",
    "against",
    "base",
    "q",
    "sentence",
    "rows",
]
_MANY_UNANSWERED = 0.02
_LONGEST_QUOTE = 220


@dataclass(eq=False, repr=False)
class Findings:
    """What stands out in a result. Made by `Result.findings`.

    `frame` has a line for each finding, the most important of each kind first. `headlines` are the
    few that matter, and `caveats` what a reader must know first.
    """

    answers: Answers
    by: Any = None
    over: Hashable = None
    score: Hashable = None
    weight: Hashable = None
    where: Where = None
    since: Answers | None = None
    min_base: float = 30
    title: str = "Findings"
    facts: Sequence[tuple[str, str]] = ()
    texts: Sequence[Hashable] = ()
    source: StrPath | None = None

    def __post_init__(self) -> None:
        self.by = [] if self.by is None else list(dict.fromkeys(counting.several(self.by)))
        self.min_base = check_number("min_base", self.min_base, least=0) or 0
        self.counters = counting.counters(self.answers, self.weight, self.where)
        self.period: Period | None = None
        if self.since:
            self.period = counting.period_since(self.answers, self.since)
        elif self.over is not None:
            self.period = counting.last_period(self.counters[0], self.over, self.min_base)
        found = counting.findings(self.counters, self.by, self.period, self.score, self.min_base)
        self.details = found.assign(sentence=[*map(self._sentence, found.itertuples())])
        self.frame = self.details[_COLUMNS]

    @property
    def headlines(self) -> pd.DataFrame:
        """The lines of `details` for a first screen: two of each kind, about different values."""
        clear = self.details[~self.details["vague"]].drop_duplicates(["kind", "field", "value"])
        return clear.groupby("kind").head(2)

    @property
    def caveats(self) -> list[str]:
        """What limits the figures, as sentences."""
        return render("caveats.txt", found=self, **self._tallies(), words=words).splitlines()

    def where_of(self, line: Hashable) -> dict[Any, Any]:
        """The `where` that selects the rows of a line of `frame`."""
        found = self.details.loc[[line]].iloc[0]
        placed = found["kind"] in ("segment", "change") and found["by"]
        segment = {found["by"]: found["segment"]} if placed else {}
        return {**(self.where or {}), **segment, found["field"]: found["value"]}

    def to_html(self, path: StrPath) -> Path:
        """Write the brief: one file with no script, which fetches nothing. Return the path.

        Args:
            path: The .html file to write.

        Example:
            >>> result.findings(["region"], over="date:month").to_html("brief.html")
        """
        check_not_input(path, self.source)
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ToolkitError(f"A brief's name must end in .html, and {path} does not.")
        with atomic_write(path) as draft:
            draft.write_text(self._brief(page=True), encoding="utf-8", errors="replace")
        return Path(path).expanduser()

    def to_excel(self, path: StrPath) -> Path:
        """Write the findings, the shares, a sheet of crosstabs for each column, and the method.

        Args:
            path: The .xlsx file to write.

        Example:
            >>> result.findings(["region", "plan"]).to_excel("tables.xlsx")
        """
        check_not_input(path, self.source)
        rows = [", ".join(map(str, r[:50])) + ", …" * (len(r) > 50) for r in self.frame["rows"]]
        told = self.frame.assign(rows=rows).round({"figure": 4, "against": 4, "base": 1})
        bars = [
            Block(words(name), table, ["share", "low", "high"], "share", note=table.attrs["note"])
            for name, table in self._shares.items()
        ]
        facts = [*(("Note", caveat) for caveat in self.caveats), *self._facts()]
        sheets = [Sheet("findings", told), BlockSheet("shares", bars)]
        for spec, tables in self._crosstabs.items():
            sheets += [BlockSheet(f"by {spec}", [table.block() for table in tables.values()])]
        made = Block("How it was made", pd.DataFrame(facts), header=False)
        return write_workbook(path, [*sheets, BlockSheet("method", [made])])

    def __repr__(self) -> str:
        return "\n".join([*self.caveats, *self.headlines["sentence"], *self._quiet()])

    def _repr_html_(self) -> str:
        return self._brief(page=False)

    def _brief(self, *, page: bool) -> str:
        helpers = {"words": words, "percent": _percent, "period_name": period_name}
        parts = {"shares": self._shares, "crosstabs": self._crosstabs, "facts": self._facts()}
        parts |= {"quotes": self._quotes, "quiet": self._quiet(), "tones": self._tones()}
        told, scope = [*self.details.itertuples()], scope_of(self.weight, self.where)
        return render(
            "brief.html", found=self, page=page, told=told, scope=scope, **parts, **helpers
        )

    def _quiet(self) -> list[str]:
        """That nothing stands out, in all or in what was asked."""
        asked = {"segment": self.by, "change": self.period, "driver": self.score is not None}
        clear = set(self.details["kind"])
        said = {
            "segment": "No segment differs from the rest",
            "change": "Nothing rose or fell",
            "driver": f"Nothing goes with a higher or lower {words(self.score).lower()}",
        }
        quiet = [
            f"{said[kind]} beyond chance." for kind in asked if asked[kind] and kind not in clear
        ]
        return [" ".join(["Nothing stands out.", *quiet])] if quiet and clear <= {"top"} else quiet

    def _sentence(self, told: Any) -> str:
        subject = f"“{words(told.field) if told.value is True else told.value}”"
        if told.value is not True and told.field != self.counters[0].field.name:
            subject = f"{words(told.field)} {subject}"
        digits = int(round(100 * told.figure) == round(100 * np.nan_to_num(told.against)))
        now, other = _percent(told.figure, digits), _percent(told.against, digits)
        base = f"{told.base:,.0f} {'rows' if self.weight is None else 'effective rows'}"
        rising, by = told.figure > told.against, words(told.by).lower()
        if told.kind == "top":
            bars = f"{_percent(told.low)} to {_percent(told.high)}"
            return f"{subject} comes up in {now} of rows (95% interval {bars})."
        if told.kind == "segment":
            place = f"{by} is {'blank' if told.segment == BLANK else period_name(told.segment)}"
            return (
                f"{subject} is {'more' if rising else 'less'} common where {place}: {now} of "
                f"{base}, against {other} elsewhere. That comes to about {abs(told.effect):,.0f} "
                f"{'more' if rising else 'fewer'} rows."
            )
        if told.kind == "driver":
            return (
                f"Rows with {subject} average {told.figure:,.2f} on {by}, against "
                f"{told.against:,.2f} without. That is associated with {abs(told.effect):,.2f} "
                f"points {'on' if rising else 'off'} the overall mean."
            )
        when, before = f"the {told.segment}" if told.by == "" else told.segment, "the earlier run"
        if told.by and self.period:
            named = period_name(told.segment)
            when, before = named if ":" in str(told.by) else f"{by} {named}", "the periods before"
        until = self.period and self.period.until
        running = f" That period is still running: its rows end on {until}." if until else ""
        return (
            f"{subject} {'rose' if rising else 'fell'} to {now} in {when} ({base}), from {other} "
            f"in {before}.{running}"
        )

    @cached_property
    def _shares(self) -> dict[str, pd.DataFrame]:
        """Each field's values and nets, the commonest first."""
        tables = {}
        for name in self.answers.listed:
            counter = Counter(self.answers, name, self.weight, self.where)
            figures = {n: getattr(counter.whole, n)[0] for n in ("share", "low", "high", "count")}
            table = pd.DataFrame({"value": pd.Series(counter.labels, dtype=object), **figures})
            table["vague"] = table["value"].map(counting.is_vague)
            table = table.sort_values(["vague", "share"], ascending=[True, False], kind="stable")
            tables[name] = table.drop(columns="vague")
            tables[name].attrs = counter.basis
        return tables

    @cached_property
    def _crosstabs(self) -> dict[Hashable, dict[str, Crosstab]]:
        how: dict[str, Any] = {
            "weight": self.weight,
            "where": self.where,
            "min_base": self.min_base,
        }
        tables: dict[Hashable, dict[str, Crosstab]] = {}
        for spec in [*self.by, *[self.over] * (self.over is not None)]:
            names = [counter.field.name for counter in self.counters if not counter.is_cut_by(spec)]
            found = {name: Crosstab.of(self.answers, name, spec, **how) for name in names}
            tables[self.answers.name_of(spec)] = found
        return tables

    def _tones(self) -> dict[Any, dict[Any, float]]:
        """How the mentions of each code divide by tone."""
        if not {"mentions.code", "mentions.tone"} <= {*self.answers.listed}:
            return {}
        split = counting.shares(
            self.answers, "mentions.tone", "mentions.code", self.weight, self.where
        )
        return split["share"].unstack(fill_value=0).to_dict("index")  # type: ignore[return-value]

    def _tallies(self) -> dict[str, Any]:
        first, period = self.counters[0], self.period
        statuses = self.answers.frame["status"][first.meets].value_counts()
        failed, pending = (int(statuses.get(status, 0)) for status in ("error", "pending"))
        done = int(first.inside.sum())
        sides = period and [
            (side & period.answers.done).sum() for side in (period.last, period.before)
        ]
        return {
            "done": done,
            "failed": failed,
            "pending": pending,
            "blank": int(statuses.get("skipped", 0)),
            "many": failed + pending > _MANY_UNANSWERED * (done + failed + pending),
            "too_few": sides and min(sides) < max(self.min_base, 1),
            "period_name": period_name,
        }

    def _facts(self) -> list[tuple[str, str]]:
        n = self._tallies()
        left = [f"{n[name]:,} {name}" for name in ("failed", "pending", "blank") if n[name]]
        scores = [
            f"{words(s.field)}: {s.accuracy:.0%} right ({s.low:.0%} to {s.high:.0%}) on "
            f"{s.checked:,} random checks, kappa {s.kappa:.2f}"
            + f", F1 {s.f1:.2f}; a list is right only if all of it is"
            * (s.confusion is None)
            for counter in self.counters
            if counter.basis["checks"] and (s := counting.score(self.answers, counter.field.name))
        ]
        return [
            ("Rows", "; ".join([f"{n['done']:,} answered", *scope_of(self.weight, self.where)])),
            ("Rows left out", ", ".join(left) or "None"),
            *self.facts,
            ("Accuracy", ". ".join(scores) or "Unknown: no random sample was checked"),
            ("Tests", f"{self.details.attrs['tests']:,}, with false discoveries held to 5%"),
        ]

    def _quotes(self, value: object) -> list[tuple[int, str]]:
        """Three different passages of rows that have a value of the first field."""
        counter = self.counters[0]
        rows = counter.rows_with(counter.labels.index(value))
        spec = counter.field.spec
        about = [value, spec.get("definitions", {}).get(value), spec.get("examples", {}).get(value)]
        stems = set(re.findall(r"\b\w{4,5}", " ".join(map(str, filter(None, about))).casefold()))
        named = set(re.findall(r"\b\w{3,5}", str(value).casefold()))
        ranked: dict[str, tuple[Any, ...]] = {}
        for row in rows[:: len(rows) // 200 + 1].tolist():
            for text in self._passages(counter, row, value):
                fit = sum(s in text.casefold() for s in stems) + 3 * sum(
                    s in text.casefold() for s in named
                )
                ranked.setdefault(text, (len(text) < 25, -min(fit, 7), abs(len(text) - 100), row))
        best = {rank[-1]: text for text, rank in sorted(ranked.items(), key=lambda x: x[1])[2::-1]}
        return [(int(self.answers.numbers[row]), best[row]) for row in sorted(best)]

    def _passages(self, counter: Counter, row: int, value: object) -> Iterator[str]:
        """A row's verified quotes for a value; if the answers have none, its kept sentences."""
        paths, cells = self.answers.paths.values(), self.answers.frame.iloc[row]
        quoting = [path for path in paths if path.spec.get("quote")]
        for path in [p for p in quoting if p.column == counter.field.column or not p.several]:
            items = cells[path.column] if path.pairs_with(counter.field) else [cells[path.column]]
            if path.pairs_with(counter.field):
                items = [item for item in items or () if value in counter.field.items([item])[1]]
            yield from (_cut(text) for text in path.items(items)[1] if isinstance(text, str))
        for text in [] if quoting else [cells[name] for name in self.texts]:
            if isinstance(text, str) and text.strip():
                whole = len(text) <= _LONGEST_QUOTE
                yield from map(
                    _cut, [text] if whole else re.split(r"(?<=[.!?])\s+|(?<=[。！？])", text)
                )


def _cut(text: str) -> str:
    text = text.strip()
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE].rsplit(" ", 1)[0] + " …"


def _percent(share: float, digits: int = 0) -> str:
    return f"{share:.{int(digits or 0 < share < 0.095 or 0.995 <= share < 1)}%}"
