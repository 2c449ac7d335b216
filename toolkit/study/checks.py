"""Stores people's checks of the model's answers in files that are safe on a shared drive.

Each person appends to a file of their own, and all the files are read together. Each save writes
one line, and a line that was cut short by a crash is ignored. A line that is in several files, as
when a sync tool duplicates a file, counts once.
"""

import base64
import getpass
import json
import os
import socket
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock

from toolkit.digests import Keys
from toolkit.errors import ToolkitError, check_format
from toolkit.files import make_private_folder
from toolkit.question import CHOOSE_ONE_CODE, LIST_EACH_CODE, Question
from toolkit.store import Store
from toolkit.store.records import Draw, Entry, Passage
from toolkit.study.folder import CHECKS, StudyFolder, checked_name, digest_of, file_stem

FORMAT = 1


class Checker(NamedTuple):
    """Identifies the person who is checking the model's answers.

    `name` is shown to colleagues. `file` is the name of the file to which this person's checks are
    appended, and `lock` is the path of the lock file that guards those writes.
    """

    name: str
    file: str
    lock: Path

    @classmethod
    def of(cls, name: str | None, store: Store) -> "Checker":
        """Make the checker with this name, or with the login name if `name` is None.

        Many people share a login name, such as "admin". So a login name gets a suffix: a short hash
        of the machine's name and the store's folder.
        """
        mark = digest_of(socket.gethostname(), str(store.folder))[:6]
        person = _login_name() if name is None else checked_name("checker", name)
        shown = f"{person} ({mark})" if name is None else person
        return cls(shown, f"{file_stem(person)}-{mark}.jsonl", store.folder / "study-checks.lock")


class Save(NamedTuple):
    """One line of a checks file: what one person saved at one time.

    `entries` are the checked answers, and `draws` describe the random samples they came from.
    """

    made: float
    person: str
    question: str
    run_id: str
    entries: list[Entry]
    draws: list[Draw]


class _File(NamedTuple):
    """The parsed content of one checks file.

    `saves` is keyed by the raw line. `questions` and `pools` hold the long values that later lines
    refer to by id: question definitions, and the sets of rows that samples were drawn from.
    """

    saves: dict[bytes, Save]
    questions: dict[str, str]
    pools: dict[int, Keys]


class CheckLog:
    """Reads and appends to the files in which people's checks of one study question are kept."""

    def __init__(self, folder: StudyFolder, question: str, checker: Checker) -> None:
        self._folder, self._place, self._checker = folder, (CHECKS, file_stem(question)), checker
        self._read: dict[Path, tuple[bytes, _File]] = {}

    def saves(self) -> list[Save]:
        """Return every person's saved batches of checks, oldest first."""
        found: dict[bytes, Save] = {}
        for path in self._folder.files(*self._place, pattern="[!.]*.jsonl"):
            found |= self._file(path).saves
        return [found[line] for line in sorted(found, key=lambda line: (found[line].made, line))]

    def append(self, question: str, run_id: str, entries: list[Entry], draws: list[Draw]) -> None:
        path = self._folder.path(*self._place, self._checker.file)
        make_private_folder(self._checker.lock.parent)
        with FileLock(self._checker.lock):
            # A save must come after all that its person could see, even if their clock is behind.
            made = max([time.time(), *(save.made + 1e-3 for save in self.saves()[-1:])])
            save = Save(made, self._checker.name, question, run_id, entries, draws)
            _append_line(path, json.dumps(_as_line(save, self._file(path))))

    def _file(self, path: Path) -> _File:
        """Read and parse a file of checks. A missing file is treated as empty.

        The result is cached, so only lines that were appended since the last call are parsed.
        """
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            content = b""
        except OSError as error:
            raise ToolkitError(f"Cannot read the checks in {path}: {error.strerror}.") from None
        before, file = self._read.get(path, (b"", _File({}, {}, {})))
        if not content.startswith(before):
            before, file = b"", _File({}, {}, {})
        for line in content[len(before) :].splitlines():
            with suppress(ValueError, LookupError, TypeError, AttributeError):  # it is cut short
                file.saves[line] = _from_line(json.loads(line), file, path)
        self._read[path] = content[: content.rfind(b"\n") + 1], file
        return file


class QuestionChecks:
    """A `CheckStore` that keeps a study question's human checks valid when its prompt is reworded.

    A check is saved with the prompt that was in use at the time. When checks are read, this store
    replaces that prompt with the current one, `prompt`, so that all of them still apply.
    """

    def __init__(self, log: CheckLog, prompt: str) -> None:
        self.log, self._prompt = log, prompt

    def questions(self) -> dict[str, str]:
        found = {self._reworded(save.question): save.run_id for save in self.log.saves()}
        return dict(reversed(found.items()))

    def entries(
        self, questions: Collection[str], rows: Collection[int] | None = None
    ) -> list[Entry]:
        found = [entry for _, entry in _merged(self.by_person(questions))]
        wanted = None if rows is None else set(rows)
        return found if wanted is None else [entry for entry in found if entry.row in wanted]

    def by_person(self, questions: Collection[str]) -> Iterator[tuple[str, Entry]]:
        """Yield (person's name, check) for each saved check of these answer fields, oldest first.

        Each item of `questions` is the text that identifies one answer field: its prompt, name and
        schema.
        """
        for save in self._saves_under(questions):
            for entry in save.entries:
                yield save.person, entry._replace(made_for=self._reworded(entry.made_for))

    def draws(self, questions: Collection[str]) -> list[Draw]:
        found: dict[tuple[str, int], Draw] = {}
        for draw in (draw for save in self._saves_under(questions) for draw in save.draws):
            first = found.setdefault((draw.seed, draw.pool), draw)
            rows, reach = max(first.rows, draw.rows, key=len), max(first.reach, draw.reach)
            found[draw.seed, draw.pool] = first._replace(rows=rows, reach=reach)
        return list(found.values())

    def add(
        self, question: str, run_id: str, entries: Iterable[Entry], draws: Iterable[Draw] = ()
    ) -> None:
        entries, draws = list(entries), list(draws)
        if entries or draws:
            self.log.append(question, run_id, entries, draws)

    def _saves_under(self, questions: Collection[str]) -> list[Save]:
        return [save for save in self.log.saves() if self._reworded(save.question) in questions]

    def _reworded(self, question: str) -> str:
        return _with_prompt(question, self._prompt)


def standing_checks(entries: Iterable[tuple[str, Entry]]) -> dict[int, dict[str, Entry]]:
    """Return each person's latest check of each row, keyed by row and then by person.

    Within a row, the most recent check comes last, and is the one that the figures use.
    """
    standing: dict[Any, dict[str, Entry]] = {}
    for person, entry in entries:
        _apply(standing.setdefault((entry.row, entry.passage), {}), person, entry)
    return {row: checks for (row, passage), checks in standing.items() if not passage}


def _merged(entries: Iterable[tuple[str, Entry]]) -> Iterator[tuple[str, Entry]]:
    """Turn several people's checks into one history, in which a row's last entry is in force.

    Entries pass through in order, with one exception. When someone withdraws their check of a row
    that a colleague has also checked, the colleague's check is yielded in place of the withdrawal.
    """
    standing: dict[Any, dict[str, Entry]] = {}
    for person, entry in entries:
        checks = standing.setdefault((entry.row, entry.passage), {})
        _apply(checks, person, entry)
        if entry.value is None and checks:
            yield person, [*checks.values()][-1]._replace(made=entry.made)
        else:
            yield person, entry


def _apply(checks: dict[str, Entry], person: str, entry: Entry) -> None:
    """Update one row's `checks`, which are keyed by person, with a new check or a withdrawal.

    A withdrawal removes the person's own check. If they have none, it removes everyone's.
    """
    had_own = checks.pop(person, None)
    if entry.value is not None:
        checks[person] = entry
    elif not had_own:
        checks.clear()


@lru_cache(256)
def _with_prompt(question: str, prompt: str) -> str:
    asked = Question.from_text(question)
    if CHOOSE_ONE_CODE in asked.prompt:  # such a check is no check of all the row's codes
        prompt = prompt.replace(LIST_EACH_CODE, CHOOSE_ONE_CODE)
    return Question(prompt, asked.field, asked.spec).text


def _as_line(save: Save, file: _File) -> dict[str, Any]:
    """Convert a batch of checks to the JSON object that is appended to `file` as one line.

    Question definitions and the sets of rows that samples are drawn from are long, so each is
    written in full only once in a file. Later lines refer to it by id.
    """
    ids = {text: digest_of(text) for text in (save.question, *(e.made_for for e in save.entries))}
    new_pools = [d for d in save.draws if len(d.rows) > len(file.pools.get(d.pool, ()))]
    return {
        "format": FORMAT,
        "made": save.made,
        "person": save.person,
        "run": save.run_id,
        "question": ids[save.question],
        "entries": [[e.row, e.value, ids[e.made_for], e.export, e.passage] for e in save.entries],
        "draws": [[d.seed, d.pool, d.reach, d.population] for d in save.draws],
        "questions": {own: text for text, own in ids.items() if own not in file.questions},
        "pools": {
            str(draw.pool): base64.b64encode(draw.rows.astype("<i8").tobytes()).decode()
            for draw in new_pools
        },
    }


def _from_line(line: dict[str, Any], file: _File, path: Path) -> Save:
    check_format(f"The file {path}", line["format"], FORMAT)
    for own, text in line["questions"].items():
        file.questions[own] = Question.from_text(text).text
    for pool, rows in line["pools"].items():
        file.pools[int(pool)] = np.frombuffer(base64.b64decode(rows), "<i8")
    made = float(line["made"])
    entries = [
        Entry(int(row), value, file.questions[asked], export, part and Passage(*part), made)
        for row, value, asked, export, part in line["entries"]
    ]
    draws = [
        Draw(seed, pool, file.pools[pool], reach, population)
        for seed, pool, reach, population in line["draws"]
    ]
    question = file.questions[line["question"]]
    return Save(made, str(line["person"]), question, line["run"], entries, draws)


def _append_line(path: Path, line: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            was_cut_short = file.read(1) not in (b"", b"\n")
            file.write(b"\n" * was_cut_short + line.encode("ascii") + b"\n")
    except OSError as error:
        raise ToolkitError(f"Cannot save the check in {path}: {error.strerror}.") from None


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError, ImportError):  # the account has no name
        return "someone"
