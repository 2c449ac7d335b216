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
    """One code of a codebook.

    Attributes:
        name: The value that a row gets when it has this code.
        definition: What belongs under the code.
        examples: Typical texts.
        net: A broader heading that several codes share.
        size: The number of rows that had the code when it was discovered.
        origins: The first name of the code, and of each code that was merged into it. They
            identify the code after a rename, so that checks made earlier still apply.
        number: The code's number in the user's own code frame, such as "101".
        examples_from: The table columns from which the examples and the guidance were taken.
        definition_from: The table columns from which discovery made the definition. It is empty
            once the user has rewritten the definition.
        guidance: Advice to a language model on how to apply the code. It does not change what the
            code means, so checks made without it still apply.
        tuned_on: Short digests of the checked rows that shaped or chose the guidance and the
            examples. Those checks are not used to measure accuracy.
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
    """Combine the codes' `tuned_on` values, which list the rows that each code was tuned on."""
    return " ".join(sorted({mark for code in codes for mark in code.tuned_on.split()}))


def tidied(code: Code) -> Code:
    """Return the code with every part as plain text, in one Unicode form and with single spaces."""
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
    """Give every code at least one origin, and no origin to two codes.

    A code's origins are the names that it was created under. They link it to its checks after it is
    renamed or merged.

    When a row was copied in Excel, the code that still has the original name keeps the origin, and
    the copy becomes a new code.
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
    """The distinct, non-empty lines of a cell, or members of a list."""
    if isinstance(given, str):
        given = given.splitlines()
    texts = map(one_line, given if isinstance(given, Iterable) else [given])
    return tuple(dict.fromkeys(filter(None, texts)))
