"""The list of codes that an analyst keeps and edits, and the preset that asks a model for them."""

import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import chain, count, islice
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd

from toolkit.charts import render
from toolkit.errors import ToolkitError, unknown, warn, within
from toolkit.files import StrPath
from toolkit.models import Usage
from toolkit.presets import MAX_CODES, Preset, means_other
from toolkit.question import CHOOSE_ONE_CODE, LIST_EACH_CODE, OTHER
from toolkit.tables import (
    Sheet,
    as_text,
    matching,
    plain_value,
    read_table,
    write_csv,
    write_workbook,
)

TONES = ("positive", "negative", "neutral")

# Each column of a codebook file, with the headings that it may have, in order of preference.
_HEADINGS = {
    "code": ("code", "codes", "name", "names", "tag", "tags", "label"),
    "definition": ("definition", "definitions", "description", "label"),
    "examples": ("examples", "example"),
    "net": ("net", "nets"),
    "size": ("size", "sizes"),
    "origin": ("origin", "origins"),
    "number": ("number",),
    "examples_from": ("examples_from",),
    "definition_from": ("definition_from",),
}
_SAVED_ONLY_IF_USED = ("number", "examples_from", "definition_from")
_SHOWN_IN_NOTEBOOKS = ("number", "code", "definition", "examples", "net", "size")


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
        examples_from: The table columns from which discovery took the examples.
        definition_from: The table columns from which discovery made the definition. It is empty
            once the user has rewritten the definition.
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


class Codebook:
    """The codes to sort rows into. Each edit changes the book in place, and returns the book.

    Args:
        codes: A list of names, a mapping of names to definitions, or a DataFrame. A DataFrame
            needs the column `code`, and may have `definition`, `examples` (one a line) and `net`
            (a broader heading). A book holds up to 500 codes, each with a different name.

    Attributes:
        usage: The requests and cost of the `discover` call that made this book. None for any
            other book.

    Example:
        book = toolkit.Codebook({"delivery": "Late or lost parcels", "price": "What it costs"})
        preset = book.rename("price", "value for money").preset(several=True)
    """

    usage: Usage | None = None

    def __init__(self, codes: Iterable[Any] | Mapping[Any, Any] | pd.DataFrame) -> None:
        self._set(_codes_in(codes))

    @classmethod
    def _discovered(cls, codes: list[Code], usage: Usage) -> Self:
        """Make the book that `discover` returns. Unlike any other book, it may be empty."""
        book = cls.__new__(cls)
        book._codes, book.usage = [], usage
        return book._set(codes) if codes else book

    @classmethod
    def read(cls, path: StrPath, sheet: str | int | None = None, **options: Any) -> Self:
        """Read a codebook from a workbook, a CSV file, or any other file that `read_table` reads.

        Args:
            path: The file. The names of the codes are in a column headed `code`, `name` or `tag`.
            sheet: The sheet of a workbook to read. By default, the first.
            options: Passed to `read_table`, such as `encoding`. Rows that an Excel filter hides
                are read too.

        Example:
            book.save("codes.xlsx")
            book = toolkit.Codebook.read("codes.xlsx")
        """
        options.setdefault("hidden_rows", True)
        table = read_table(path, sheet, **options)
        # In a CSV, an apostrophe keeps Excel from running a text that looks like a formula.
        table = table.replace("^'(?=[-=+@])", "", regex=True)
        with within(f"In the codebook {path}"):
            return cls(table)

    def save(self, path: StrPath) -> Path:
        """Write the book to a file that you can edit in Excel, and return the file's path.

        Do not edit the column `origin`. It links each code to your checks, even after a rename.

        Args:
            path: An .xlsx or .csv file. If you have edited a file of that name, a copy of it is
                kept beside the new one.

        Example:
            book.save("codes.xlsx")
        """
        if Path(path).suffix.lower() == ".csv":
            return write_csv(path, self.frame)
        return write_workbook(path, [Sheet("Codes", self.frame)])

    @property
    def names(self) -> list[str]:
        """The names of the codes, in the book's order."""
        return [code.name for code in self]

    @property
    def frame(self) -> pd.DataFrame:
        """A copy of the book as a DataFrame, with the columns that `save` writes."""
        table = pd.DataFrame(map(_as_row, self), columns=list(_HEADINGS))
        unused = [column for column in _SAVED_ONLY_IF_USED if not any(table[column])]
        return table.drop(columns=unused).astype({"size": "Int64"})

    def add(
        self, name: str, definition: str = "", *, examples: Iterable[str] = (), net: str = ""
    ) -> Self:
        """Add a code at the end of the book.

        Args:
            name: A name that no other code has.
            definition: What belongs under the code.
            examples: Typical texts.
            net: A broader heading that the code shares with others.

        Example:
            book.add("refunds", "Getting money back", examples=["Where is my refund?"])
        """
        return self._set([*self, Code(name, definition, _lines(examples), net)])

    def edit(
        self,
        name: str,
        *,
        definition: str | None = None,
        examples: Iterable[str] | None = None,
        net: str | None = None,
    ) -> Self:
        """Change a code's definition, examples or net. What you do not pass stays as it is.

        Args:
            name: The code to change.
            definition: What belongs under the code.
            examples: Typical texts. They replace the code's present examples.
            net: A broader heading, or "" to remove the present one.

        Example:
            book.edit("price", net="Money")
        """
        code = edited = self[name]
        if definition is not None and _text(definition) != code.definition:
            edited = replace(edited, definition=definition, definition_from=())
        if examples is not None:
            edited = replace(edited, examples=_lines(examples))
            if set(edited.examples).isdisjoint(code.examples):
                edited = replace(edited, examples_from=())
        if net is not None:
            edited = replace(edited, net=net)
        return self._replace_codes([code], edited)

    def rename(self, name: str, to: str) -> Self:
        """Give a code another name. Checks made under the old name still apply.

        Args:
            name: The code to rename.
            to: A name that no other code has.

        Example:
            book.rename("price", "value for money")
        """
        return self._replace_codes([self[name]], replace(self[name], name=to))

    def merge(self, names: Iterable[str], into: str | None = None) -> Self:
        """Combine several codes into one, which gets all their definitions, examples and checks.

        Args:
            names: The codes to combine.
            into: The name of the combined code. If a code already has that name, the others are
                merged into it. By default, the first of `names`.

        Example:
            book.merge(["price", "quality"], into="product")
        """
        existing = matching(into, self.names) if into else []
        codes = list(dict.fromkeys(self[name] for name in [*existing, *_lines(names)]))
        if len(codes) < 2:
            raise ToolkitError('A merge needs two codes or more, as in merge(["late", "lost"]).')
        return self._replace_codes(codes, _merged(codes, into if into and not existing else None))

    def drop(self, *names: str | Iterable[str]) -> Self:
        """Remove codes from the book. Checks of the other codes still apply.

        Args:
            names: The codes to remove.

        Example:
            book.drop("price", "staff")
        """
        dropped = {self[name] for given in names for name in _lines(given)}
        return self._set(code for code in self if code not in dropped)

    def preset(
        self,
        *,
        several: bool = False,
        tone: bool = False,
        quotes: bool = False,
        question: str | None = None,
        other: bool = True,
    ) -> Preset:
        """Make the preset that codes rows with this book.

        By default each row gets one code, in the answer column `code`.

        Args:
            several: Allow several codes a row. The answer is then a list, in the column `codes`.
            tone: Also say whether each code is mentioned in a positive, negative or neutral way.
                The answer is then a list, in the column `mentions`.
            quotes: Also quote the row's own words for each code, in the column `mentions`.
            question: The survey question that the rows answer, or what to code them for. It is
                added to the prompt.
            other: Add the code "other", for rows that fit no code of the book.

        Example:
            preset = book.preset(several=True, tone=True, question="What went wrong?")
        """
        code = self._enum(other)
        size = {"min_items": 1} if other or not several else {}
        if tone or quotes:
            size |= {} if several else {"max_items": 1}
            fields = {"mentions": {"type": "array", "items": _mention(code, tone, quotes), **size}}
        elif several:
            fields = {"codes": {"type": "array", "items": code, **size}}
        else:
            fields = {"code": code}
        # The prompt names no code. Checks belong to a prompt, so they outlive edits of the book.
        parts = [_text(question), LIST_EACH_CODE if several else CHOOSE_ONE_CODE, "{row_json}"]
        return Preset("\n\n".join(filter(None, parts)), fields, name="codebook")

    def __iter__(self) -> Iterator[Code]:
        return iter(self._codes)

    def __len__(self) -> int:
        return len(self._codes)

    def __contains__(self, name: object) -> bool:
        return bool(matching(name, self.names))

    def __getitem__(self, name: str) -> Code:
        if name not in self:
            raise unknown("code", name, self.names)
        return self._codes[self.names.index(matching(name, self.names)[0])]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Codebook) and self._codes == other._codes

    def __repr__(self) -> str:
        return f"Codebook({self.names!r})"

    def _repr_html_(self) -> str:
        table = self.frame.filter(_SHOWN_IN_NOTEBOOKS).astype("string").fillna("")
        titles = [title for title in table if any(table[title])]
        return str(render("codebook.html", titles=titles, codes=table.to_dict("records")))

    def _enum(self, other: bool) -> dict[str, Any]:
        """Describe the codes as an enum field of EXPECTED_JSON."""
        codes = list(Codebook(self))  # raises an error if the book is empty
        if other and OTHER not in self and not any(OTHER in code.origins for code in codes):
            codes.append(Code(OTHER, "None of the other codes fits.", origins=(OTHER,)))
        details = {
            "definitions": {code.name: code.definition for code in codes if code.definition},
            "examples": {code.name: list(code.examples) for code in codes if code.examples},
            "nets": {code.name: code.net for code in codes if code.net},
            "origins": {code.name: list(code.origins) for code in codes},
            "numbers": {code.name: code.number for code in codes if code.number},
            "sources": {code.name: _sources(code) for code in codes if _sources(code)},
        }
        used = {key: by_code for key, by_code in details.items() if by_code}
        return {"type": "enum", "values": [code.name for code in codes]} | used

    def _replace_codes(self, old: list[Code], new: Code) -> Self:
        """Put `new` in the place of the first of `old`, and remove the rest of `old`."""
        return self._set(new if code == old[0] else code for code in self if code not in old[1:])

    def _set(self, given: Iterable[Code]) -> Self:
        """Validate the codes, then store them. An edit that is invalid thus changes nothing."""
        codes = [_tidied(code) for code in islice(given, MAX_CODES + 1)]
        if not codes:
            raise ToolkitError("A codebook needs at least one code, and this would have no codes.")
        if len(codes) > MAX_CODES:
            raise ToolkitError(f"A codebook holds up to {MAX_CODES} codes. Merge or drop some.")
        seen, nets = set(), dict[str, str]()
        for code in codes:
            nets.setdefault(code.net.casefold(), code.net)  # "Money" and "money" are one net
            if code.name.casefold() in seen:
                raise ToolkitError(
                    f"The code {code.name!r} would be in the book twice. Rename one of the two, "
                    "or merge them."
                )
            seen.add(code.name.casefold())
        self._codes = _with_origins([replace(c, net=nets[c.net.casefold()]) for c in codes])
        return self


def _merged(codes: list[Code], name: str | None) -> Code:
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
    )


def _sources(code: Code) -> dict[str, list[str]]:
    """The table columns that a code's texts came from, under the enum's keys for those texts."""
    sources = {"definitions": code.definition_from, "examples": code.examples_from}
    return {key: list(columns) for key, columns in sources.items() if columns}


def _mention(code: dict[str, Any], tone: bool, quotes: bool) -> dict[str, Any]:
    parts = {"code": code}
    if tone:
        feeling = "How the writer feels about this code's subject."
        parts["tone"] = {"type": "enum", "values": list(TONES), "description": feeling}
    if quotes:
        words = "The few words of the text that show this code, copied exactly."
        parts["quote"] = {"type": "string", "quote": True, "description": words}
    return {"type": "object", "properties": parts}


def _codes_in(given: Any) -> Iterable[Code]:
    if isinstance(given, pd.DataFrame):
        return _codes_in_table(given)
    if isinstance(given, Mapping):
        return (Code(name, definition) for name, definition in given.items())
    if isinstance(given, str | bytes | PathLike) or not isinstance(given, Iterable):
        raise ToolkitError(
            "A codebook is made from a list of names, a mapping of names to definitions or a "
            "DataFrame. For a file, use Codebook.read(path)."
        )
    return (code if isinstance(code, Code) else Code(code) for code in given)


def _codes_in_table(table: pd.DataFrame) -> list[Code]:
    labels = _find_columns(table)
    codes, net_above = [], ""  # a net on a row of its own applies to the codes below it
    for row_number, cells in table[list(labels.values())].iterrows():
        row = dict.fromkeys(_HEADINGS) | dict(zip(labels, cells, strict=True))
        code = _from_row(row)
        if code.name:
            codes.append(replace(code, net=code.net or net_above))
        elif code.definition or code.examples:
            raise ToolkitError(f"Row {row_number} has no code. Add its name, or delete the row.")
        else:
            net_above = code.net or net_above
    return _numbered_where_alike(codes)


def _find_columns(table: pd.DataFrame) -> dict[str, Hashable]:
    """Map each column of a codebook to the label that it has in this table."""
    if not table.columns.is_unique:
        raise ToolkitError("Two columns of the codebook have the same name. Rename or drop one.")
    labels = _numbered_layout(table)
    for column, headings in _HEADINGS.items():
        free = [label for label in table.columns if label not in labels.values()]
        if found := _headed(headings, free):
            labels.setdefault(column, found[0])
    if "code" not in labels:
        raise ToolkitError(
            f"There is no column 'code', only {', '.join(map(repr, table.columns[:10]))}. "
            "Give the column with the names of the codes the heading code, name or tag."
        )
    if unused := [label for label in table.columns if label not in labels.values()]:
        warn(
            f"These columns of the codebook are ignored: {unused}. The columns that are read are "
            "code, number, definition, examples and net."
        )
    return labels


def _numbered_layout(table: pd.DataFrame) -> dict[str, Hashable]:
    """Recognise a code frame in which `Code` holds numbers, and another column holds the names."""
    if not (numbers := _headed(("code", "codes"), table.columns)):
        return {}
    names = []
    if _headed(("definition", "definitions", "description"), table.columns):
        names = _headed(("label",), table.columns)
    if all(any(map(str.isdigit, code)) for code in _lines(table[numbers[0]])):
        names += _headed(("name", "tag"), table.columns)
    return {"number": numbers[0], "code": names[0]} if names else {}


def _headed(headings: Iterable[str], labels: Iterable[Hashable]) -> list[Hashable]:
    return [label for heading in headings for label in matching(heading, labels)]


def _numbered_where_alike(codes: list[Code]) -> list[Code]:
    """A code frame may use one label under several nets. Its numbers then tell the codes apart."""
    uses = Counter(code.name.casefold() for code in codes)
    return [
        replace(code, name=f"{code.name} ({code.number})")
        if code.number and uses[code.name.casefold()] > 1
        else code
        for code in codes
    ]


def _as_row(code: Code) -> dict[str, Any]:
    suffix = _checksum_suffix(code.definition)
    return {
        "code": code.name,
        "definition": code.definition,
        "examples": "\n".join(code.examples),
        "net": code.net,
        "size": code.size,
        "origin": "\n".join(code.origins),
        "number": code.number,
        "examples_from": "\n".join(code.examples_from),
        "definition_from": "\n".join(column + suffix for column in code.definition_from),
    }


def _from_row(row: dict[str, Any]) -> Code:
    definition, size = _text(row["definition"]), _text(row["size"])
    suffix = _checksum_suffix(definition)
    still_valid = [line for line in _lines(row["definition_from"]) if line.endswith(suffix)]
    return Code(
        name=_text(row["code"]) or _text(row["number"]),
        definition=definition,
        examples=_lines(row["examples"]),
        net=_text(row["net"]),
        size=int(size) if size.isdecimal() else None,
        origins=_lines(row["origin"]),
        number=_text(row["number"]),
        examples_from=_lines(row["examples_from"]),
        definition_from=tuple(line.removesuffix(suffix) for line in still_valid),
    )


def _checksum_suffix(definition: str) -> str:
    """Saved after a definition's source column, to show whether it was rewritten in the file."""
    return f" #{sha256(definition.encode(errors='replace')).hexdigest()[:6]}"


def _tidied(code: Code) -> Code:
    """Return the code with every part as plain text, in one Unicode form and with single spaces."""
    if isinstance(code.name, Mapping | list | tuple) or not (name := _text(code.name)):
        raise ToolkitError(
            "Each code needs a name, given as text. To give definitions too, pass a mapping of "
            "names to definitions, or a DataFrame."
        )
    definition = _text(code.definition)
    is_other = means_other(definition if name.isdecimal() else name)
    return Code(
        name=name,
        definition=definition,
        examples=_lines(code.examples),
        net=_text(code.net),
        size=code.size,
        origins=_lines(code.origins) or ((OTHER,) if is_other else ()),
        number=_text(code.number),
        examples_from=_lines(code.examples_from),
        definition_from=_lines(code.definition_from),
    )


def _with_origins(codes: list[Code]) -> list[Code]:
    """Give every code at least one origin, and no origin to two codes.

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


def _text(cell: object) -> str:
    value = plain_value(cell)
    return "" if value is None else unicodedata.normalize("NFC", " ".join(as_text(value).split()))


def _lines(given: Any) -> tuple[str, ...]:
    """The distinct, non-empty lines of a cell, or members of a list."""
    if isinstance(given, str):
        given = given.splitlines()
    texts = map(_text, given if isinstance(given, Iterable) else [given])
    return tuple(dict.fromkeys(filter(None, texts)))
