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
    """A reference to a setting inside an error message, such as `header_row=2`.

    It is kept apart from the message's text, so that the command line can show `--header-row 2`.

    Attributes:
        name: The name of the Python argument, such as "header_row".
        value: The value that the message suggests, if any.
        python: The text to show to Python users, if it should be something other than `name=value`.
    """

    name: str
    value: object = None
    python: str = field(default="", kw_only=True)

    def __str__(self) -> str:
        return self.python or f"{self.name}={'' if self.value is None else repr(self.value)}"


class Message(str):
    """A string for the user that remembers which of its parts are names of settings (`Option`).

    As a string, it shows each setting as Python code would, such as `max_usd=5`. The command line
    can use `spelled` to show `--max-usd 5` instead. Build it by passing strings, options, other
    messages and errors. An f-string or `str.join` would give an ordinary string, and lose that
    ability.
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
        """Join messages as `separator.join` would, but keep track of the `Option` parts in them."""
        parts = [part for message in messages for part in (separator, message)]
        return cls(*parts[1:])

    def spelled(self, spell: Callable[[Option], str]) -> str:
        """Return the message as plain text, with each `Option` in it replaced by `spell(option)`.

        The command line uses this to show `--max-usd` where Python users see `max_usd=`.
        """
        return "".join(spell(part) if isinstance(part, Option) else part for part in self.parts)

    def edited(self, edit: Callable[[str], str]) -> "Message":
        """Return a copy in which `edit` is applied to the text between the options."""
        return Message(*(part if isinstance(part, Option) else edit(part) for part in self.parts))


def bare(name: str) -> Option:
    """Return an `Option` that a message shows to Python users as `name`, and not as `name=`.

    Use it to name a setting within a sentence, as in "limit must be a number".
    """
    return Option(name, python=name)


def _pieces(part: object) -> tuple[str | Option, ...]:
    if isinstance(part, BaseException) and len(part.args) == 1:
        part = part.args[0] if isinstance(part.args[0], Message) else part
    if isinstance(part, Message):
        return part.parts
    return (part if isinstance(part, Option) else str(part),)
