"""The usual English names of common topics, such as "cleanliness" for "dirty"."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import NamedTuple

# In the singular these are mostly verbs, or mean something else.
_ONLY_PLURAL = frozenset(["benefits", "jobs", "parks", "returns"])
_ONLY_SINGULAR = frozenset(["service", "content"])


class Topic(NamedTuple):
    """An entry of the thesaurus: a common topic's standard `name`, such as "cleanliness".

    Topics that mean much the same, such as "wifi" and "internet", have the same `theme`.
    """

    name: str
    theme: str


def topic_of(term: str) -> Topic | None:
    """Look up an English word or phrase in the thesaurus, and return its topic, or None.

    If a phrase is not listed, its last word is looked up instead.
    """
    term = term.lower()
    return _topics().get(term) or _topics().get(term.rpartition(" ")[2])


def all_topics() -> list[Topic]:
    """Every topic, in the order of their names."""
    return sorted(set(_topics().values()))


@cache
def _topics() -> dict[str, Topic]:
    listed = tomllib.loads(files(__package__).joinpath("thesaurus.toml").read_text("utf-8"))
    themes = {name: names[0] for names in listed["same_theme"] for name in names}
    topics: dict[str, Topic] = {}
    for name, others in listed["names"].items():
        words = [word for word in others.lower().split(", ") if word]
        forms = [*_forms_of(name), *words, *(f"{word}s" for word in words)]
        topics |= dict.fromkeys(forms, Topic(name, themes.get(name, name)))
    return topics


def _forms_of(name: str) -> list[str]:
    if name in _ONLY_PLURAL | _ONLY_SINGULAR:
        return [name]
    return [name, name.removesuffix("s"), f"{name}s"]
