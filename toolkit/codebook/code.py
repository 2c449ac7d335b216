"""One code of a codebook, and the rules for tidying, merging and identifying codes."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any

from toolkit.errors import ToolkitError
from toolkit.presets import means_other
from toolkit.question import OTHER
from toolkit.tables import as_text, plain_value


@dataclass(frozen=True)
class Code:
    """One code (category) of a codebook, such as "delivery".

    Attributes:
        name: The value that a row gets when it has this code.
        definition: What belongs under the code.
        examples: Typical texts.
        net: A broader heading that several codes share.
        size: The number of rows that had the code when it was discovered.
        origins: The name that the code was created with, and that of each code merged into it. They
            identify the code after a rename, so that earlier human checks still apply.
        number: The code's number in the user's own code frame, such as "101".
        examples_from: The table columns from which the examples and the guidance were taken.
        definition_from: The table columns whose text `discover` used to write the definition. It is
            empty once the user has rewritten the definition.
        guidance: Advice to a language model on how to apply the code. It does not change what the
            code means, so checks made without it still apply.
        tuned_on: Short hashes, separated by spaces, of the human-checked rows that were used to
            write or select the guidance and examples. Those rows are left out when accuracy is
            measured, since they would inflate it.
    """

    name: str
    definition: str = ""
    examples: tuple[str, ...] = ()
    net: str = ""
    size: int | None = None
    origins: tuple[str, ...] = ()
    number: str = ""
    examples_from: tuple[str, ...] = ()
    definition_from: tuple[str, ...] = ()
    guidance: str = ""
    tuned_on: str = ""


def merged(codes: list[Code], name: str | None) -> Code:
    sizes = [code.size for code in codes if code.size is not None]
    definitions = (code.definition.rstrip(".") for code in codes if code.definition)
    return Code(
        name=name or codes[0].name,
        definition="; ".join(dict.fromkeys(definitions)),
        examples=tuple(chain.from_iterable(code.examples for code in codes)),
        net=next((code.net for code in codes if code.net), ""),
        size=sum(sizes) if sizes else None,
        origins=tuple(chain.from_iterable(code.origins for code in codes)),
        number=codes[0].number,
        examples_from=tuple(chain.from_iterable(code.examples_from for code in codes)),
        definition_from=tuple(chain.from_iterable(code.definition_from for code in codes)),
        guidance=" ".join(code.guidance for code in codes),
        tuned_on=joined_tuning(codes),
    )


def joined_tuning(codes: Iterable[Code]) -> str:
    """Return the union of the codes' `tuned_on` values, as one space-separated string.

    Each value lists hashes of the rows that were used to write a code's guidance and examples.
    """
    return " ".join(sorted({mark for code in codes for mark in code.tuned_on.split()}))


def tidied(code: Code) -> Code:
    """Return a copy of the code with its texts normalised to Unicode NFC and single spaces.

    Blank and repeated examples are dropped. Raises an error if the code has no name.
    """
    if isinstance(code.name, Mapping | list | tuple) or not (name := one_line(code.name)):
        raise ToolkitError(
            "Each code needs a name, given as text. To give definitions too, pass a mapping of "
            "names to definitions, or a DataFrame."
        )
    definition = one_line(code.definition)
    is_other = means_other(definition if name.isdecimal() else name)
    return Code(
        name=name,
        definition=definition,
        examples=distinct_lines(code.examples),
        net=one_line(code.net),
        size=code.size,
        origins=distinct_lines(code.origins) or ((OTHER,) if is_other else ()),
        number=one_line(code.number),
        examples_from=distinct_lines(code.examples_from),
        definition_from=distinct_lines(code.definition_from),
        guidance=one_line(code.guidance),
        tuned_on=one_line(code.tuned_on),
    )


def with_origins(codes: list[Code]) -> list[Code]:
    """Return the codes with `origins` filled in, so that each has one and no two share one.

    A code's origins are the names that it was created under. They link it to its human checks after
    it is renamed or merged.

    Two codes can claim the same origin if a row of the codebook was copied in Excel. The code that
    still has the original name then keeps the origin, and the copy becomes a new code.
    """
    owners: dict[str, Code] = {}
    for code in sorted(codes, key=lambda code: code.name.casefold() not in code.origins):
        for origin in code.origins:
            owners.setdefault(origin.casefold(), code)
    for code in codes:
        if not any(owners[origin.casefold()] is code for origin in code.origins):
            name = code.name.casefold()
            names = chain([name], (f"{name} ({number})" for number in count(2)))
            owners[next(name for name in names if name not in owners)] = code
    return [
        replace(code, origins=tuple(sorted(key for key, owner in owners.items() if owner is code)))
        for code in codes
    ]


def one_line(cell: object) -> str:
    value = plain_value(cell)
    return "" if value is None else unicodedata.normalize("NFC", " ".join(as_text(value).split()))


def distinct_lines(given: Any) -> tuple[str, ...]:
    """Return the distinct, non-empty lines of a string, in order and with whitespace tidied.

    If `given` is a list, its items are used in place of lines.
    """
    if isinstance(given, str):
        given = given.splitlines()
    texts = map(one_line, given if isinstance(given, Iterable) else [given])
    return tuple(dict.fromkeys(filter(None, texts)))
