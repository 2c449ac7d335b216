"""`Findings`, which presents the notable patterns in a result as a table, report or workbook."""

from collections.abc import Hashable
from pathlib import Path

import pandas as pd

from toolkit.codebook import Code
from toolkit.counting import Search
from toolkit.errors import ToolkitError
from toolkit.files import StrPath, check_not_input
from toolkit.reporting import layouts
from toolkit.reporting.background import Background
from toolkit.reporting.banner import banner_sheet
from toolkit.reporting.brief import Brief, Overview, Statement
from toolkit.reporting.compose import Composer
from toolkit.reporting.crosstab import Crosstab
from toolkit.reporting.names import scope_of, words
from toolkit.tables import AnySheet, Block, Coverage, replacing, write_workbook

_COLUMNS = "kind field value segment figure against base q sentence rows low high"


class Findings:
    """The notable patterns in a result, such as differences and trends. Made by `Result.findings`.

    A notebook shows them as a written report, the brief. `print` shows the brief's opening summary.

    Attributes:
        frame: A table with a row for each finding. Findings are grouped by kind, such as "segment"
            or "trend", with the most important of each kind first.

    Example:
        found = result.findings(["store"], over="date:month", score="rating")
        found.frame[["kind", "sentence"]]
    """

    def __init__(
        self,
        search: Search,
        background: Background | None = None,
        *,
        source: StrPath | None = None,
        coverage: Coverage | None = None,
    ) -> None:
        self.search = search
        self.composer = Composer(search, background or Background())
        self._source, self._coverage = source, coverage
        self.frame = self._frame()

    @property
    def overview(self) -> Overview:
        """The summary that opens the brief, as plain data."""
        return self.composer.overview

    @property
    def brief(self) -> Brief:
        """The whole brief, as plain data."""
        return self.composer.brief

    @property
    def statements(self) -> list[Statement]:
        """A `Statement` for each row of `frame`: its sentence, and a filter for its data."""
        return self.composer.every_statement

    @property
    def caveats(self) -> list[str]:
        """Sentences on the limits of the figures, such as that nobody has checked the answers."""
        return list(self.overview.caveats)

    @property
    def new_codes(self) -> list[Code]:
        """A code for each new topic that was found, ready to be added to the codebook."""
        return [found.code for found in self.search.findings if found.code]

    @property
    def texts(self) -> list[Hashable]:
        """The names of the result's text columns from which the report can take quotes."""
        return list(self.composer.background.texts)

    def to_html(self, path: StrPath) -> Path:
        """Write the brief as one HTML file that has no script and fetches nothing. Return the path.

        Args:
            path: The .html file to write.

        Example:
            result.findings(["store"], over="date:month").to_html("brief.html")
        """
        check_not_input(path, self._source)
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ToolkitError(f"A brief's name must end in .html, and {path} does not.")
        with replacing(path, self._coverage) as draft:
            page = layouts.as_html(self.brief, whole_page=True)
            draft.write_text(page, encoding="utf-8", errors="replace")
        return Path(path).expanduser()

    def to_pptx(self, path: StrPath, template: StrPath | None = None) -> Path:
        """Write the brief as PowerPoint slides, with charts that can be edited. Return the path.

        Args:
            path: The .pptx file to write.
            template: A .pptx or .potx file whose design to use. Its own slides are left out.

        Example:
            result.findings(["store"], score="rating").to_pptx("brief.pptx")
        """
        from toolkit.reporting.slides import write_slides  # slow to import

        check_not_input(path, self._source)
        return write_slides(self.brief, path, template, self._coverage)

    def to_excel(self, path: StrPath) -> Path:
        """Write the findings, a banner, crosstabs and the method as a workbook. Return the path.

        Args:
            path: The .xlsx file to write.

        Example:
            result.findings(["store"]).to_excel("tables.xlsx")
        """
        check_not_input(path, self._source)
        return write_workbook(path, self._sheets(), coverage=self._coverage)

    def __repr__(self) -> str:
        return layouts.as_text(self.overview)

    def _repr_html_(self) -> str:
        return layouts.as_html(self.brief, whole_page=False)

    def _frame(self) -> pd.DataFrame:
        lines = [
            (
                *(found.kind, found.field, found.value, found.segment),
                *(found.figure.value, found.against.value, found.base, found.q),
                *(str(statement.sentence), statement.rows, found.figure.low, found.figure.high),
            )
            for found, statement in zip(
                self.composer.highlights.findings, self.statements, strict=True
            )
        ]
        frame = pd.DataFrame(lines, columns=_COLUMNS.split(), dtype=object)
        return frame.astype(dict.fromkeys(["figure", "against", "base", "q", "low", "high"], float))

    def _sheets(self) -> list[AnySheet]:
        search, composer = self.search, self.composer
        has_figures = search.counters or search.measures
        banner = banner_sheet(search, composer.background.labels) if has_figures else None
        tables = self.frame, self._shares(), banner, self._crosstabs()
        return list(layouts.as_sheets(self.overview, *tables, composer.facts))

    def _shares(self) -> list[Block]:
        scope, blocks = self.search.scope, []
        for name, table in self.composer.shares.items():
            note = "; ".join([table.attrs["note"], *scope_of(scope.weight, scope.where)])
            shares = [column for column in ("share", "low", "high") if column in table]
            blocks.append(Block(words(name), table, shares, "share", note=note))
        return blocks

    def _crosstabs(self) -> dict[Hashable, list[Block]]:
        search, scope, tables = self.search, self.search.scope, {}
        periods = [f"{str(scope.over).removesuffix(':each')}:each"] * (scope.over is not None)
        for spec in [*periods, *scope.by]:
            fields = [each.field.name for each in search.counters if not each.is_cut_by(spec)]
            labels = self.composer.background.labels
            blocks = [Crosstab.of_search(search, name, spec, labels).block() for name in fields]
            tables[search.answers.name_of(spec)] = blocks
        return tables
