"""Findings as sentences, tables and a brief to hand on."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from toolkit import counting
from toolkit.charts import render
from toolkit.counting import Answers, FieldCounter, Period, Where
from toolkit.errors import ToolkitError, check_number
from toolkit.files import StrPath, check_not_input
from toolkit.messages import Option
from toolkit.recipe import column_list
from toolkit.results.crosstab import Crosstab, heading, percent, period_name, scope_of, words
from toolkit.tables import Block, BlockSheet, Coverage, Sheet, replacing, write_workbook

_COLUMNS = "kind field value segment figure against base q sentence rows"
_HELPERS = {each.__name__: each for each in (heading, percent, period_name, scope_of, words)}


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
    notes: Sequence[str] = ()
    labels: Mapping[Any, str] | None = None
    coverage: Coverage | None = None

    def __post_init__(self) -> None:
        self.by = column_list("by", self.by)
        self.min_base = check_number("min_base", self.min_base, least=0) or 0
        self.counters = self._counters()
        self.period: Period | None = None
        if self.since:
            self.period = counting.period_since(self.counters[0], self.answers, self.since)
        elif self.over is not None:
            self.period = counting.last_period(self.counters[0], self.over, self.min_base)
        found = counting.findings(self.counters, self.by, self.period, self.score, self.min_base)
        self.details = found.assign(sentence=self._said("sentences", told=found.itertuples()))
        self.frame = self.details[_COLUMNS.split()]

    @property
    def headlines(self) -> pd.DataFrame:
        """The lines of `details` for a first screen: two of each kind, about different values."""
        clear = self.details[~self.details["vague"]].drop_duplicates(["kind", "field", "value"])
        # What costs the score most has a place, even beside two things that do more for it.
        lowering = clear["effect"].lt(0) & clear["kind"].eq("driver")
        first = clear.loc[clear.index[lowering][:1].append(clear.index).unique()]
        return first.groupby("kind").head(2).sort_index()

    @property
    def themes(self) -> FieldCounter:
        """The field that quotes illustrate: the one with most values, which is no tone."""
        return max(self.counters, key=lambda c: (c.field.keys != ("tone",), len(c.field.listed)))

    @property
    def caveats(self) -> list[str]:
        """What limits the figures, as sentences."""
        return [*self._said("caveats"), *self.notes]

    @property
    def quiet(self) -> list[str]:
        """What was looked for and not found, as sentences."""
        return self._said("quiet")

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
        with replacing(path, self.coverage) as draft:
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
        rows = [", ".join(map(str, r[:10])) + ", …" * (len(r) > 10) for r in self.frame["rows"]]
        told = self.details.assign(rows=rows)[[*dict.fromkeys(["kind", "sentence", *self.frame])]]
        told = told.round({"figure": 4, "against": 4, "base": 1})
        told["q"] = [float(f"{q:.2g}") for q in told["q"]]
        scope = "".join(f"; {part}" for part in scope_of(self.weight, self.where))
        percents = ["share", "low", "high"]
        bars = [
            Block(words(name), table, percents, "share", note=table.attrs["note"] + scope)
            for name, table in self.shares.items()
        ]
        facts = [*(("Note", caveat) for caveat in self.caveats), *self._facts()]
        sheets: list[Sheet | BlockSheet] = [Sheet("findings", told), BlockSheet("shares", bars)]
        for spec, tables in self._crosstabs.items():
            sheets += [BlockSheet(f"by {spec}", [table.block() for table in tables.values()])]
        made = Block("How it was made", pd.DataFrame(facts), header=False)
        return write_workbook(path, [*sheets, BlockSheet("method", [made])], coverage=self.coverage)

    def __repr__(self) -> str:
        return "\n".join([*self.caveats, *self.headlines["sentence"], *self.quiet])

    def _repr_html_(self) -> str:
        return self._brief(page=False)

    def _counters(self) -> list[FieldCounter]:
        """The closed fields, less nets, which would tell effects twice, and what `where` fixes."""
        closed = [each for each in self.answers.paths.values() if each.listed and not each.nets]
        if not closed:
            raise ToolkitError(
                "Findings need a field with a closed list of values: an enum, a boolean or a list "
                "of them. ",
                Option("discover", python="toolkit.discover"),
                " finds such a list for free text.",
            )
        if not len(self.answers.rows(self.where)):
            raise ToolkitError(f"No row {'that meets where ' * bool(self.where)}has an answer.")
        fixed = [self.answers.as_field(spec) for spec in self.where or ()]
        free = [each for each in closed if each not in fixed or (each.several and not each.keys)]
        return [FieldCounter(self.answers, x.name, self.weight, self.where) for x in free or closed]

    def _said(self, part: str, **values: Any) -> list[str]:
        """The lines of a part of the wording, which is kept in one template."""
        text = str(render("findings.txt", part=part, found=self, end="\0", **values, **_HELPERS))
        return [" ".join(line.split()) for line in text.split("\0") if line.strip()]

    def _brief(self, *, page: bool) -> str:
        brief = render(
            "brief.html",
            found=self,
            page=page,
            told=[*self.details.itertuples()],
            crosstabs=self._crosstabs,
            tones=self._tones(),
            quotes=self._quotes,
            facts=self._facts(),
            **_HELPERS,
        )
        return str(brief)

    @cached_property
    def shares(self) -> dict[str, pd.DataFrame]:
        """Each field's values and nets, the commonest first."""
        tables, counted = {}, {counter.field.name: counter for counter in self.counters}
        for name in [name for name in self.answers.listed if name.removesuffix(":net") in counted]:
            counter = counted.get(name) or FieldCounter(self.answers, name, self.weight, self.where)
            tables[name] = counter.table()
        return tables

    @cached_property
    def _crosstabs(self) -> dict[Hashable, dict[str, Crosstab]]:
        how = {name: getattr(self, name) for name in ("weight", "where", "min_base", "labels")}
        tables: dict[Hashable, dict[str, Crosstab]] = {}
        for spec in [*self.by, *[self.over] * (self.over is not None)]:
            names = [counter.field.name for counter in self.counters if not counter.is_cut_by(spec)]
            exact = spec if spec in self.by else f"{spec}:each"
            found = {name: Crosstab.of(self.answers, name, exact, **how) for name in names}
            tables[self.answers.name_of(spec)] = found
        return tables

    def _tones(self) -> dict[Hashable, Any]:
        """How the mentions of each code divide by tone."""
        if not {"mentions.code", "mentions.tone"} <= {*self.shares}:
            return {}
        how = (self.weight, self.where)
        split = counting.shares(self.answers, "mentions.tone", "mentions.code", *how)
        return split["share"].unstack(fill_value=0).to_dict("index")

    def _facts(self) -> list[tuple[str, str]]:
        checked = [counter.field.name for counter in self.counters if counter.basis["checks"]]
        scores = [counting.score(self.answers, name) for name in checked]
        rows, left, accuracy, tests = self._said("facts", scores=scores)
        ours = {"Rows": rows, "Rows left out": left}
        return [*(ours | dict(self.facts) | {"Accuracy": accuracy, "Tests": tests}).items()]

    def _quotes(self, value: object, shown: list[tuple[int, str]]) -> list[tuple[int, str]]:
        """Passages of three rows that have a theme, best speak of it, and are not yet `shown`."""
        counter = self.themes
        rows = counter.rows_with(counter.labels.index(value))
        about = [counter.field.spec.get(key, {}).get(value) for key in ("definitions", "examples")]
        terms = [*_stems(value)] * 2 + [*_stems([part for part in about if part])]
        ranks: dict[str, tuple[Any, ...]] = {}
        for row in rows[:: len(rows) // 200 + 1].tolist():
            for text in self._passages(counter, row, value, terms):
                fit = sum(term in text.casefold() for term in terms)
                ranks.setdefault(text, (len(text) < 25, -min(fit, 5), abs(len(text) - 100), row))
        for _, text in shown:
            ranks.pop(text, None)
        best: dict[int, str] = {}
        for text in sorted(ranks, key=ranks.__getitem__):
            best.setdefault(int(self.answers.numbers[ranks[text][-1]]), text)
        return [*best.items()][:3]

    @cached_property
    def _prose(self) -> list[Any]:
        """The kept texts, less columns of labels that were sent along, such as a shop's name."""
        segments = {self.answers.name_of(spec) for spec in self.by}
        some = {
            name: self.answers.frame[name].dropna().head(2000).astype(str) for name in self.texts
        }
        return [
            name
            for name, cells in some.items()
            if name not in segments
            and (cells.nunique() * 10 > len(cells) or cells.str.len().max() > 20)
        ]

    def _passages(
        self, counter: FieldCounter, row: int, value: object, terms: list[str]
    ) -> Iterator[str]:
        """A row's verified quotes for a value; if the answers have none, its kept sentences."""
        cells, field = counter.answers.frame.iloc[row], counter.field
        paths = [each for each in self.answers.paths.values() if each.spec.get("quote")]
        for path in paths:
            items = [cells[path.column]]
            if path.pairs_with(field):
                items = [item for item in items[0] or () if value in [*field.items([item])[1]]]
            if path.pairs_with(field) or not path.keys:
                yield from (text for text in path.items(items)[1] if isinstance(text, str))
        for text in [] if paths else [cells[name] for name in self._prose]:
            if isinstance(text, str):
                parts = re.split(r"(?<=[.!?])\s+|(?<=[。！？])|\n", text)
                fitting = [part for part in parts if any(t in part.casefold() for t in terms)]
                others = parts if len(text) > 200 else [text]
                yield from filter(None, map(str.strip, fitting or others))


def _stems(text: object) -> set[str]:
    """The starts of its longer words."""
    return set(re.findall(r"(?<!\w)\w{4,5}", str(text).casefold()))
