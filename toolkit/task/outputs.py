"""The output files of a task: checking their paths before the run, and writing them after it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from toolkit.analysis import Analysis, Result
from toolkit.errors import ToolkitError, warn
from toolkit.files import check_not_input, check_writable
from toolkit.messages import Message, Option
from toolkit.results import Findings
from toolkit.study import Study
from toolkit.tables import check_spss_path, matching_names
from toolkit.task.options import FINDINGS_FILES, TaskOptions, goes_with

RESULT_FILES = ("output", *FINDINGS_FILES, "spss", "add_to", "raw_json")
_SUFFIXES = {
    "output": (".xlsx", ".csv"),
    "raw_json": (".json",),
    "brief": (".html", ".htm"),
    "tables": (".xlsx",),
    "discover": (".xlsx", ".csv"),
}
_GOES_WITH = {
    "prefix": ("add_to",),
    "template": ("slides",),
    "indicators": ("output", "add_to"),
    "translate": ("brief", "slides"),
}


def check_paths(options: TaskOptions) -> None:
    """Refuse any file that could not be written, or whose writing would destroy an input."""
    for name, needed in _GOES_WITH.items():
        if options.given(name) and not options.given(*needed):
            raise goes_with(name, *needed)
    if options.add_to and options.add_to == options.input:
        copy = Path(options.input).with_stem(f"{Path(options.input).stem}-coded")
        raise ToolkitError(
            Option("add_to"),
            f" names the copy to write, such as {copy}. It cannot be the input file itself.",
        )
    paths = options.given(*RESULT_FILES, *["discover"] * options.must_discover)
    inputs = options.given("input", "analysis", "preset", "codebook", "discover").values()
    places = [Path(path).expanduser().resolve() for path in paths.values()]
    for (name, path), place in zip(paths.items(), places, strict=True):
        for source in inputs:
            check_not_input(path, source if isinstance(source, str) else None)
        if places.count(place) > 1:
            raise ToolkitError(
                f"{path} is named twice among the files to write. Give each file a name of its own."
            )
        if name in _SUFFIXES and place.suffix.lower() not in _SUFFIXES[name]:
            raise ToolkitError(f"End the name {path} with {' or '.join(_SUFFIXES[name])}.")
        check_writable(path)
    if options.spss:
        check_spss_path(options.spss)
    if options.slides:
        from toolkit.reporting.slides import check_slides  # slow to import

        check_slides(options.slides, options.template)


class Outputs:
    """Writes a task's files. When one cannot be written, the others still are.

    Attributes:
        written: The files that were written, in order.
        failures: A message for each step that failed.
    """

    def __init__(self, options: TaskOptions) -> None:
        self._options = options
        self.written: list[Path] = []
        self.failures: list[str] = []

    @contextmanager
    def attempting(self, consequence: str) -> Iterator[None]:
        """Catch and record an error in the block, so that the remaining files are still written.

        `consequence` is a sentence that is put before the error's message.
        """
        try:
            yield
        except (ToolkitError, OSError) as error:
            self.failures.append(Message(consequence, " ", error))

    def write(self, path: str | None, writer: Callable[[str], Path]) -> None:
        """Call `writer` with `path`, unless the user named no such file."""
        if path:
            with self.attempting(f"{path} was not written."):
                self.written.append(writer(path).resolve())

    def write_answers(self, result: Result) -> None:
        self.write(self._options.raw_json, result.to_json)
        self.write_coded(result)

    def write_coded(self, coded: Result | Study) -> None:
        """Write the answers of a result or a study to the files that the options name.

        `output` gets a CSV file or a workbook, according to its suffix, and `spss` gets an SPSS
        file.
        """
        options = self._options
        if str(options.output).lower().endswith(".csv"):
            self.write(options.output, partial(coded.to_csv, indicators=options.indicators))
        else:
            settings = options.given("by", "weight", "where", "indicators")
            self.write(options.output, partial(coded.to_excel, **settings))
        self.write(options.spss, coded.to_spss)

    def write_copy(self, coded: Result | Study) -> None:
        settings = self._options.given("prefix", "indicators")
        self.write(
            self._options.add_to, partial(coded.add_to, str(self._options.input), **settings)
        )

    def write_findings(self, findings: Findings) -> None:
        options = self._options
        self.write(options.tables, findings.to_excel)
        self.write(options.brief, findings.to_html)
        self.write(options.slides, partial(findings.to_pptx, template=options.template))


def warn_of_missing_quotes(options: TaskOptions, analysis: Analysis) -> None:
    keeps_text = any(matching_names(name, analysis.passthrough) for name in analysis.columns)
    if options.given("brief", "slides") and not (keeps_text or analysis.preset.schema.has_quotes):
        advice = Message("For quotes, add ", Option("keep_all", True), ".")
        warn(
            "The text column is not kept in the result, so the brief will have no quotes. ",
            advice,
        )
