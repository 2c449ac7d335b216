"""Messages that name options, so that each interface can show its own name for them.

The budget is `max_usd=` in Python, `--max-usd` in the command, and “Budget” in the workbench.
A message keeps its options apart from the rest of its text. An interface replaces only the
options, and so never changes a column name or any other text of the user's.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Option:
    """An option that a message names.

    Attributes:
        name: The name of the Python argument, such as "header_row".
        value: The value that the message suggests, if any.
        python: What Python users see, where `name=value` would not do.
    """

    name: str
    value: object = None
    python: str = field(default="", kw_only=True)

    def __str__(self) -> str:
        return self.python or f"{self.name}={'' if self.value is None else repr(self.value)}"


class Message(str):
    """A string, as Python users read it, that remembers which of its parts are options.

    Build it from strings, options, other messages and errors. An f-string or `str.join` gives an
    ordinary string, in which every interface shows the options as Python writes them.
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, *parts: object) -> Self:
        pieces = tuple(piece for part in parts for piece in _pieces(part))
        message = super().__new__(cls, "".join(map(str, pieces)))
        message.parts = pieces
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, self.parts

    @classmethod
    def joined(cls, separator: str, messages: Iterable[object]) -> Self:
        """Join messages as `separator.join` would, but keep their options."""
        parts = [part for message in messages for part in (separator, message)]
        return cls(*parts[1:])

    def spelled(self, spell: Callable[[Option], str]) -> str:
        """Return the text, with each option written as `spell` writes it."""
        return "".join(spell(part) if isinstance(part, Option) else part for part in self.parts)

    def edited(self, edit: Callable[[str], str]) -> "Message":
        """Return a copy in which `edit` is applied to the text between the options."""
        return Message(*(part if isinstance(part, Option) else edit(part) for part in self.parts))


def bare(name: str) -> Option:
    """An option that Python users see without its equals sign, as in "limit must be a number"."""
    return Option(name, python=name)


def _pieces(part: object) -> tuple[str | Option, ...]:
    if isinstance(part, BaseException) and len(part.args) == 1:
        part = part.args[0] if isinstance(part.args[0], Message) else part
    if isinstance(part, Message):
        return part.parts
    return (part if isinstance(part, Option) else str(part),)
