"""Describes a study's state: how many rows are answered, and what needs the user's attention."""

from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from toolkit.errors import ToolkitError, listening
from toolkit.messages import Message, Option
from toolkit.study.answers import RunRecord
from toolkit.study.contents import Contents
from toolkit.study.folder import SETTINGS_FILE, StudySettings, digest_of
from toolkit.study.questions import has_codebook, stored_form
from toolkit.study.results import is_complete
from toolkit.tables import listed

RUN_AGAIN = Option("run_study", python="study.run()")
_COLUMNS = ["wave", "file", "question", "rows", "done", "failed", "pending"]


def counts(contents: Contents, settings: StudySettings) -> pd.DataFrame:
    """Tabulate how many rows are done, failed and pending, for each wave and question."""
    lines = []
    runs = {name: contents.current_run(settings, name) for name in settings.questions}
    for wave in contents.waves(settings):
        for name, run in runs.items():
            columns = (run.analysis if run else settings.questions[name]).get("columns", [])
            if wave.has(columns):
                found = run and contents.stored(name).files.counts(run.coder, wave.id_of(columns))
                found = found or {"pending": wave.size}
                statuses = (found.get(status, 0) for status in ("done", "error", "pending"))
                lines.append((wave.name, wave.source.get("path"), name, wave.size, *statuses))
    return pd.DataFrame(lines, columns=_COLUMNS)


def notes(contents: Contents, settings: StudySettings) -> list[str]:
    """Return sentences on what in the study is outdated, in conflict or unreadable."""
    found = list(conflicts(contents, settings))
    try:
        for name in settings.questions:
            found += _question_notes(contents, settings, name)
        if unused := contents.unused_columns(settings):
            prune = Option("prune", python="study.prune()")
            start = f"No question uses {listed(unused)} now. To delete that from the study, use "
            found.append(Message(start, prune, "."))
    except ToolkitError as error:
        found.append(Message(error))
    return found


def conflicts(contents: Contents, settings: StudySettings) -> Iterator[str]:
    """Yield a warning for each duplicate of the settings file or of a codebook file.

    A file-sync tool makes such duplicates when two people change a file at the same time.
    """
    for copy in contents.folder.conflict_copies():
        yield (
            f"{copy.name} looks like a conflict copy of {SETTINGS_FILE}, and is not read. Compare "
            f"the two, add any wave or question that {SETTINGS_FILE} lacks, and delete the copy."
        )
    for name in (name for name, entry in settings.questions.items() if has_codebook(entry)):
        for copy in contents.questions.other_copies(name):
            if ".old-" not in copy.name:
                yield (
                    f"{copy.name} looks like a conflict copy of the codebook of {name!r}, and is "
                    "not read. Move any edits that you want into the codebook, and delete the copy."
                )


def changed_since(
    contents: Contents, settings: StudySettings, name: str, run: RunRecord
) -> str | None:
    """Return a warning if question `name` has a different codebook or settings than `run` used.

    Returns None if nothing has changed, and the error's text if the settings cannot be read.
    """
    try:
        with listening():
            now = stored_form(contents.analysis(settings, name))
    except ToolkitError as error:
        return Message(error)
    asked = ("preset", "columns", "language", "model", "cascade", "semantic_cache", "pack")
    if digest_of([now.get(key) for key in asked]) == digest_of([*map(run.analysis.get, asked)]):
        return None
    return Message(
        f"The codebook or settings of {name!r} have changed since its rows were coded, so the "
        "figures are still the earlier ones. To bring them up to date, use ",
        RUN_AGAIN,
        ".",
    )


def _question_notes(contents: Contents, settings: StudySettings, name: str) -> Iterator[str]:
    run = contents.current_run(settings, name)
    if not run:
        if settings.waves:
            yield f"The question {name!r} has no answers yet."
        return
    if changed := changed_since(contents, settings, name, run):
        yield changed
    columns, files = run.analysis["columns"], contents.stored(name).files
    with suppress(ToolkitError):  # a damaged wave gets a note of its own
        unfinished = [
            wave.name
            for wave in contents.waves(settings)
            if wave.has(columns) and not is_complete(files.counts(run.coder, wave.id_of(columns)))
        ]
        if unfinished:
            start = f"Some rows of {listed(unfinished)} have no answer to {name!r}. To ask, use "
            yield Message(start, RUN_AGAIN, ".")
