"""Erasing a run: deleting, without trace, all stored data that no other run uses."""

import json
import shutil
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from toolkit.digests import Keys, key_of, row_ids
from toolkit.errors import ToolkitError
from toolkit.files import remove_abandoned_drafts
from toolkit.presets import Schema
from toolkit.question import Question
from toolkit.store.databases import DAMAGED_FILES, reporting
from toolkit.store.folder import Store, user_store
from toolkit.store.migrations import UnlistedRun, unassigned_question
from toolkit.store.records import Description, Draw
from toolkit.store.runs import start_time
from toolkit.store.saved import questions_of, schema_of, strings_in

_SHORTEST_PHRASE = 12  # characters; a shorter text could turn up in unrelated work by chance
_SECONDS_OF_NAMING = 120  # the themes of one codebook are named within this time of each other


def erase(run_id: str, *, store: Store | None = None) -> None:
    """Delete a run with its answers, embeddings, checks and prompts. This cannot be undone.

    Whatever another saved run uses is kept. Files that you exported are not touched.

    Args:
        run_id: The run's id, as `toolkit.history()` lists it.
        store: The store that holds the run. By default, your own.

    Example:
        toolkit.store.erase(result.run_id)
    """
    store = store or user_store()
    run = _SavedRun(store, store.run_files.load(run_id)[0])
    described = (_SavedRun(store, description) for description in store.run_files.describe())
    erasure = _Erasure(store, run, [other for other in described if other.run_id != run_id])
    with reporting("erase the run", store.folder):
        erasure.erase_checks()
        erasure.erase_answers()
        erasure.erase_vectors()
        erasure.erase_pack_sizes()
        erasure.erase_spellings()
        erasure.erase_workbench_choices()
        remove_damaged_files(store)
        # The run goes last, so that an erasure that was interrupted can be repeated.
        store.run_files.path(run_id).unlink()
        store.uses.delete(run_id)
        for name in erasure.other_work:
            store.other_uses.delete(name)
        for folder in (store.run_files.folder, store.uses.folder, store.workbench):
            remove_abandoned_drafts(folder)


def remove_damaged_files(store: Store, before: float = np.inf) -> None:
    """Delete damaged files that were set aside. What was readable in them has been rescued."""
    for path in store.folder.glob(DAMAGED_FILES):
        if path.stat().st_mtime < before:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def schema_in(spelling: str) -> Schema | None:
    """Parse the answer schema out of `spelling`, the stored JSON text of a request's settings.

    Returns None if the settings have no schema, as in a plain chat, or if the text is damaged.
    """
    with suppress(ToolkitError, ValueError, LookupError):
        return Schema(json.loads(spelling)[1])
    return None


class _Cached(NamedTuple):
    """An entry of the answer cache, and the Unix time when it was `stored`, if that is known."""

    key: str
    answer: dict[str, Any]
    stored: float | None


class _SavedRun:
    """The facts about a saved run that erasing needs. Its tables are loaded only on demand."""

    def __init__(self, store: Store, description: Description) -> None:
        self._store, self.description = store, description
        self.run_id: str = description["about"]["run_id"]
        self.prompt: str = description["analysis"]["preset"]["prompt"]
        self.schema = schema_of(description)
        self.questions = questions_of(description)

    @cached_property
    def rows(self) -> Keys:
        with suppress(ToolkitError):  # a damaged run can no longer use anything
            return self._store.run_files.load(self.run_id)[1]["units"]["key"].to_numpy()
        return np.array([], np.int64)

    @property
    def phrases(self) -> set[str]:
        """The definitions, guidance and examples of the run's codes."""
        return set(_phrases_in(self.schema.expected_json))

    def as_unlisted(self) -> UnlistedRun:
        files = self._store.run_files
        saved = files.path(self.run_id).stat().st_mtime
        return UnlistedRun(self.run_id, self.description, files, start_time(self.run_id), saved)

    def counts_checks_of(self, question: Question) -> bool:
        return any(
            own.accepts_checks_of(question) or unassigned_question(own.field).text == question.text
            for own in self.questions
        )


class _Erasure:
    """Deletes the stored data of one `run`, except what the other saved runs (`others`) also use.

    Each `erase_` method deletes one kind of data.
    """

    def __init__(self, store: Store, run: _SavedRun, others: list[_SavedRun]) -> None:
        self._store, self._run, self._others = store, run, others
        listed = store.uses.run_ids()
        self._used = store.uses.load(run.run_id) if run.run_id in listed else set()
        self._used_by_others = set[int]().union(*map(store.uses.load, listed - {run.run_id}))
        self._unlisted = None if run.run_id in listed else run.as_unlisted()
        self._unlisted_others = [o.as_unlisted() for o in others if o.run_id not in listed]
        self._phrases = run.phrases.difference(*(other.phrases for other in others))
        self._erased_answers: set[int] = set()
        self.other_work = dict(self._other_work_on_its_subjects())
        self._used_by_other_work = set[int]().union(*self.other_work.values())

    def erase_checks(self) -> None:
        checks = self._store.check_database
        for text, last_run in checks.questions().items():
            question = Question.from_text(text)
            if self._run.counts_checks_of(question):
                self._erase_checks_under(question)
            if last_run == self._run.run_id:  # any checks that stay need another name in offers
                checks.add(text, f"checks-{key_of(text) & 0xFFFFFFFF:08x}", [])
        checks.compact()

    def erase_answers(self) -> None:
        with closing(self._store.answers()) as answers:
            cached = [
                _Cached(key, entry["answer"] if isinstance(entry.get("answer"), dict) else {}, time)
                for key, entry, time in answers.entries()
                if key_of(key) not in self._used_by_others
            ]
            its_own = [*filter(self._is_its_answer, cached), *self._names_of_its_themes(cached)]
            keys = [each.key for each in its_own if not self._is_used_by_unlisted_run(each)]
            answers.drop_all(keys)
        self._erased_answers = set(map(key_of, keys))
        claims = self._store.claims()
        claims.forget_failures([key for key in claims.failures() if self._is_its_row(key)])

    def erase_vectors(self) -> None:
        """Delete every cached embedding that no other saved run uses.

        Finding themes stores embeddings that belong to no run, so deleting only this run's is not
        enough.
        """
        database = self._store.embeddings
        if not database.path.exists():
            return
        periods = [other.period_of_vectors(self._run.rows) for other in self._unlisted_others]
        with database.open() as db:
            unused = [
                (key,)
                for key, stored in db.execute("SELECT key, stored FROM vectors")
                if key not in self._used_by_others
                and not any(first <= stored <= last for first, last in periods)
            ]
            db.executemany("DELETE FROM vectors WHERE key = ?", unused)
            db.create_function("is_erased", 1, self._is_its_row)
            db.execute("DELETE FROM sources WHERE is_erased(key)")
            db.execute("DELETE FROM reuses WHERE is_erased(key) OR is_erased(source)")
        database.compact()

    def erase_pack_sizes(self) -> None:
        database = self._store.packs
        if not database.path.exists() or any(other.used_packs for other in self._unlisted_others):
            return
        with database.open() as db:
            keys = {key for (key,) in db.execute("SELECT key FROM cleared")}
            if not (self._unlisted and self._unlisted.used_packs):
                keys &= self._used
            unused = [(key,) for key in keys - self._used_by_others]
            db.executemany("DELETE FROM cleared WHERE key = ?", unused)
        database.compact()

    def erase_spellings(self) -> None:
        """Delete the stored JSON texts of this run's answer schema, unless another run uses them.

        Schemas that share definitions or examples with this run's codebook, such as its earlier
        drafts, are deleted on the same condition.
        """
        in_use = [other.schema.canonical for other in self._others]

        def is_unwanted(spelling: str) -> bool:
            schema = schema_in(spelling)
            if schema is None or schema.canonical in in_use:
                return False
            if key_of(spelling) in self._used_by_other_work:  # such as a prompt that was tried
                return True
            is_its_own = schema.canonical == self._run.schema.canonical
            return is_its_own or not self._phrases.isdisjoint(_phrases_in(schema.expected_json))

        self._store.spellings.delete(is_unwanted)

    def erase_workbench_choices(self) -> None:
        for path in self._store.workbench.glob("*.json"):
            with suppress(ValueError):
                if self._holds_its_wording("\n".join(strings_in(json.loads(path.read_bytes())))):
                    path.unlink()

    def _other_work_on_its_subjects(self) -> Iterator[tuple[str, set[int]]]:
        """Yield the name and the cache keys of each side job that concerned the run being erased.

        A side job uses a model outside any run: finding themes in the run's rows, improving its
        prompt, or translating its quotes.
        """
        files = self._store.other_uses
        if not (names := files.run_ids()):
            return
        rows = set(self._run.rows.tolist()).difference(*(o.rows.tolist() for o in self._others))
        subjects = {key_of(self._run.run_id), *map(key_of, self._phrases), *rows}
        for name in names:
            if not subjects.isdisjoint(keys := files.load(name)):
                yield name, keys

    def _erase_checks_under(self, question: Question) -> None:
        checks = self._store.check_database
        sharers = [other.rows for other in self._others if other.counts_checks_of(question)]
        rows = set(self._run.rows.tolist()).difference(*(keys.tolist() for keys in sharers))
        pools = [
            draw.pool
            for draw in checks.draws([question.text])
            if _is_drawn_from(draw, self._run.rows)
            and not any(_is_drawn_from(draw, keys) for keys in sharers)
        ]
        checks.delete(question.text, rows, pools)

    def _is_its_answer(self, cached: _Cached) -> bool:
        if key_of(cached.key) in self._used_by_other_work:
            return True
        if self._unlisted:
            return self._unlisted.may_have_used_answer(cached.answer, cached.stored)
        return key_of(cached.key) in self._used

    def _is_used_by_unlisted_run(self, cached: _Cached) -> bool:
        others = self._unlisted_others
        return any(other.may_have_used_answer(cached.answer, cached.stored) for other in others)

    def _names_of_its_themes(self, cached: list[_Cached]) -> list[_Cached]:
        """Find the cached replies in which a model named this run's themes, under Rowsight 0.2.0.

        That release did not record which cache entries these were, so they are recognised by
        containing the run's theme definitions. Replies for themes that the user has since edited or
        dropped are recognised by having been stored at the same time as those.
        """
        names = [each for each in cached if "definition" in each.answer and each.stored]
        times = [e.stored or 0 for e in names if self._phrases.intersection(strings_in(e.answer))]
        return [
            each
            for each in names
            if any(abs((each.stored or 0) - time) < _SECONDS_OF_NAMING for time in times)
        ]

    def _is_its_row(self, cache_key: str) -> bool:
        key = key_of(cache_key)
        return key in self._erased_answers or (
            key in self._used and key not in self._used_by_others
        )

    def _holds_its_wording(self, text: str) -> bool:
        if any(phrase in text for phrase in self._phrases):
            return True
        # Presets are shared between projects, so the prompt alone does not identify the run.
        file = Path(self._run.description["about"]["source"].get("path") or "").name
        is_shared = any(other.prompt == self._run.prompt for other in self._others)
        return not is_shared and self._run.prompt.strip() in text and file in text


def _is_drawn_from(draw: Draw, keys: Keys) -> bool:
    """Whether the random review sample `draw` was taken from the rows that have these `keys`.

    It was if it lists any of those rows. A sample stored by Rowsight 0.1.0 lists no rows, so its id
    is compared with the sum of the keys, which is how that release identified a table.
    """
    return bool(draw.pool == keys.sum() or row_ids(keys).isin(draw.rows).any())


def _phrases_in(schema: object) -> Iterator[str]:
    if isinstance(schema, dict):
        if schema.get("type") in ("enum", "boolean"):
            texts = strings_in([schema.get(key) for key in ("definitions", "guidance", "examples")])
            yield from (text for text in texts if len(text) >= _SHORTEST_PHRASE)
        for part in schema.values():
            yield from _phrases_in(part)
