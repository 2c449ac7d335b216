"""The errors and warnings that Rowsight raises, and the wording that they share."""

import difflib
import numbers
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from typing import Any

from toolkit.messages import Message, bare


class ToolkitError(Exception):
    """The base of every error that Rowsight raises. Its message says what to fix.

    The arguments are concatenated to make the message. Each is a string, another error, or an
    `Option`: the name of a setting, which the command line and the notebook interface each show in
    their own way.
    """

    def __init__(self, *parts: object) -> None:
        super().__init__(Message(*parts))


class RunStopped(ToolkitError):
    """The whole run had to stop. `result` holds the rows that were finished by then."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class RunInterrupted(KeyboardInterrupt):
    """The user pressed Ctrl-C during a run. `result` holds the rows that were finished by then.

    It is not a ToolkitError, so `except ToolkitError` does not swallow the interrupt.
    """

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class ToolkitWarning(UserWarning):
    """A warning that Rowsight guessed, skipped or failed at something, but carried on."""


# By default Python shows a text once, and a rerun with the same failures would seem clean.
warnings.filterwarnings("always", category=ToolkitWarning, append=True)


_heard: ContextVar[list[str] | None] = ContextVar("heard", default=None)


def warn(*parts: object) -> None:
    """Issue a `ToolkitWarning`, whose message is the arguments joined together.

    Each argument is a string, an error or an `Option`. Inside a `listening` block, the message is
    added to that block's list instead.
    """
    message = Message(*parts)
    if (heard := _heard.get()) is None:
        warnings.warn(message, ToolkitWarning, stacklevel=3)
    elif message not in heard:
        heard.append(message)


@contextmanager
def listening(heard: list[str] | None = None) -> Iterator[list[str]]:
    """Collect Rowsight's warnings in a list during the block, instead of showing them.

    It yields the list, which is `heard` if that is given. Warnings from background work that the
    block starts are collected too.
    """
    heard = [] if heard is None else heard
    token = _heard.set(heard)
    try:
        yield heard
    finally:
        _heard.reset(token)


def unknown(kind: str, name: object, choices: Iterable[object]) -> ToolkitError:
    """Build the error for a name that is not in `choices`. It suggests the closest names."""
    names = {str(choice).casefold(): str(choice) for choice in choices}
    nearest = difflib.get_close_matches(str(name).casefold(), names, n=3, cutoff=0.6)
    if nearest:
        hint = f"Did you mean {' or '.join(repr(names[key]) for key in nearest)}?"
    elif names:
        listed = ", ".join(map(repr, list(names.values())[:20]))
        hint = f"Choose from {listed}{', ...' if len(names) > 20 else '.'}"
    else:
        hint = "There are none to choose from."
    return ToolkitError(f"Unknown {kind} {name!r}. {hint}")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a `ModuleNotFoundError` in the block into an error that says what to install.

    `extra` names the optional dependencies that provide the module, as in `rowsight[dask]`.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        raise ToolkitError(
            f"This needs the package {error.name}, which is in Rowsight's extra {extra!r}. "
            f'Install it with: pip install "rowsight[{extra}]"'
        ) from error


@contextmanager
def within(place: str) -> Iterator[None]:
    """Prefix the message of any `ToolkitError` in the block with `place`, such as a file's name."""
    try:
        yield
    except ToolkitError as error:
        error.args = (Message(place, ": ", error),)
        raise


def check_number(name: str, value: object, *, least: float, whole: bool = False) -> Any:
    """Check that `value` is None or a number of at least `least`, and return it.

    The number is returned as a plain int or float. `name` is the option's name, for the error.
    """
    if value is None:
        return None
    kind = numbers.Integral if whole else numbers.Real
    if isinstance(value, bool) or not isinstance(value, kind) or not least <= float(value) < inf:
        wanted = "a whole number" if whole else "a number"
        raise ToolkitError(bare(name), f" must be {wanted} of at least {least:g}, not {value!r}.")
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def check_format(what: str, found: object, supported: int) -> None:
    """Raise an error unless the stored format version `found` is the `supported` one."""
    if type(found) is int and found > supported:
        raise ToolkitError(
            f"{what} has format {found}, and this Rowsight reads up to {supported}. "
            "Upgrade Rowsight."
        )
    if found != supported:
        raise ToolkitError(
            f"{what} must have format {supported}, not {found!r}. That is the version number in "
            "its key 'format'."
        )
