"""Reading a saved run's prompt and answer fields from its stored description.

This avoids rebuilding the run's `Analysis`.
"""

from collections.abc import Iterator

from toolkit.presets import Schema
from toolkit.question import Question
from toolkit.store.records import Description


def schema_of(run: Description) -> Schema:
    return Schema(run["analysis"]["preset"]["expected_json"])


def questions_of(run: Description) -> list[Question]:
    """Return a `Question` (the prompt and a field's schema) for each of a run's answer fields."""
    prompt = run["analysis"]["preset"]["prompt"]
    return [Question.from_schema(prompt, *column) for column in schema_of(run).columns.items()]


def strings_in(value: object) -> Iterator[str]:
    """Every string in a JSON value, apart from the keys of its objects."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)
