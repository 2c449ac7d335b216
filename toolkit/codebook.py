"""A list of codes that an analyst keeps and edits, and the preset that asks for them."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, count, islice
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd

from toolkit.charts import render
from toolkit.errors import ToolkitError, unknown, warn, within
from toolkit.files import StrPath
from toolkit.models import Usage
from toolkit.presets import Preset, means_other
from toolkit.tables import (
    Sheet,
    as_text,
    matching,
    plain_value,
    read_table,
    write_csv,
    write_workbook,
)

MAX_CODES = 500
OTHER = "other"
TONES = ("positive", "negative", "neutral")

_COLUMNS = ("code", "definition", "examples", "net", "size", "origin")
_ALSO = {"definition": ("description", "label")}
_ONE = "Read the text, and choose the one code that best says what it is about."
_SEVERAL = "Read the text, and list each code that it clearly mentions, once. Leave out the others."


@dataclass(frozen=True)
class Code:
    """`size` is the number of rows that discovery found for it.

    `origins` are the names that it, and all merged into it, were born with. Checks follow them.
    """

    name: str
    definition: str = ""
    examples: tuple[str, ...] = ()
    net: str = ""
    size: int | None = None
    origins: tuple[str, ...] = ()


class Codebook:
    """The codes to sort rows into. Edits change the book in place, and return it.

    Args:
        codes: A list of names, a mapping of names to definitions, or a DataFrame with the column
            `code` and, if you like, `definition`, `examples` (one a line) and `net` (a broader
            heading). Up to 500 codes, no two alike.

    Attributes:
        usage: What discovery spent on this book, if that made it.

    Example:
        >>> book = Codebook({"delivery": "Late or lost parcels", "price": "What it costs"})
        >>> preset = book.rename("price", "value for money").preset(several=True)
    """

    usage: Usage | None = None

    def __init__(self, codes: Iterable[Any] | Mapping[Any, Any] | pd.DataFrame) -> None:
        self._set(_codes_in(codes))

    @classmethod
    def _found(cls, codes: list[Code], usage: Usage) -> Self:
        """Only discovery may come back with no codes."""
        book = cls.__new__(cls)
        book._codes, book.usage = [], usage
        return book._set(codes) if codes else book

    @classmethod
    def read(cls, path: StrPath, sheet: str | int | None = None, **options: Any) -> Self:
        """The codebook in a workbook, a CSV or any file that `read_table` reads.

        Args:
            path: The file, with a column `code`.
            sheet: A workbook's sheet, if it is not the first.
            options: Those of `read_table`, such as `encoding`. Codes that a filter hides are read.

        Example:
            >>> book = Codebook.read("codes.xlsx")
        """
        options.setdefault("hidden_rows", True)
        table = read_table(path, sheet, **options)
        # In a CSV, an apostrophe keeps Excel from running a text that looks like a formula.
        table = table.replace("^'(?=[-=+@])", "", regex=True)
        with within(f"In the codebook {path}"):
            return cls(table)

    def save(self, path: StrPath) -> Path:
        """Write the book, to edit in Excel. Leave `origin` as it is: checks follow it.

        Args:
            path: An .xlsx or .csv file. One that you have edited is kept beside the new one.

        Example:
            >>> book.save("codes.xlsx")
        """
        if Path(path).suffix.lower() == ".csv":
            return write_csv(path, self.frame)
        return write_workbook(path, [Sheet("Codes", self.frame)])

    @property
    def names(self) -> list[str]:
        """The codes' names, in the book's order."""
        return [code.name for code in self]

    @property
    def frame(self) -> pd.DataFrame:
        """A copy of the book as a table, as it is saved."""
        rows = [
            (c.name, c.definition, "\n".join(c.examples), c.net, c.size, "\n".join(c.origins))
            for c in self
        ]
        return pd.DataFrame(rows, columns=list(_COLUMNS)).astype({"size": "Int64"})

    def add(
        self, name: str, definition: str = "", *, examples: Iterable[str] = (), net: str = ""
    ) -> Self:
        """Add a code at the end.

        Args:
            name: A name that no other code has.
            definition: What belongs under it.
            examples: Typical texts.
            net: A broader heading.

        Example:
            >>> book.add("refunds", "Getting money back", examples=["Where is my refund?"])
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
        """Change what is given of a code, and leave the rest.

        Args:
            name: The code.
            definition: What belongs under it.
            examples: Typical texts, in place of those that it has.
            net: A broader heading, or "" for none.

        Example:
            >>> book.edit("refunds", net="Money")
        """
        given: dict[str, Any] = {"definition": definition, "examples": examples, "net": net}
        changes = {key: value for key, value in given.items() if value is not None}
        return self._swap([self[name]], replace(self[name], **changes))

    def rename(self, name: str, to: str) -> Self:
        """Give a code another name. Its checks follow it.

        Args:
            name: The code.
            to: A name that no other code has.

        Example:
            >>> book.rename("price", "value for money")
        """
        return self._swap([self[name]], replace(self[name], name=to))

    def merge(self, names: Iterable[str], into: str | None = None) -> Self:
        """Make one code of several, with all their definitions, examples and checks.

        Args:
            names: The codes.
            into: A new name, or a code that takes them in. By default, the first of `names`.

        Example:
            >>> book.merge(["late parcels", "lost parcels"], into="delivery")
        """
        host = matching(into, self.names) if into else []
        codes = list(dict.fromkeys(self[name] for name in [*host, *_lines(names)]))
        if len(codes) < 2:
            raise ToolkitError('Name two codes or more, as in book.merge(["late", "lost"]).')
        sizes = [code.size for code in codes if code.size is not None]
        merged = Code(
            into if into and not host else codes[0].name,
            "; ".join(dict.fromkeys(c.definition.rstrip(".") for c in codes if c.definition)),
            tuple(chain.from_iterable(code.examples for code in codes)),
            next((code.net for code in codes if code.net), ""),
            sum(sizes) if sizes else None,
            tuple(chain.from_iterable(code.origins for code in codes)),
        )
        return self._swap(codes, merged)

    def drop(self, *names: str | Iterable[str]) -> Self:
        """Take codes out. Checks of the other codes stay.

        Args:
            names: The codes.

        Example:
            >>> book.drop("greetings", "thanks")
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
        """The preset that codes rows by this book. Its field is `code`, unless said below.

        Args:
            several: Allow several codes a row, in the list `codes`.
            tone: Say of each code if it is positive, negative or neutral, in the list `mentions`.
            quotes: Give the row's own words for each code, in the list `mentions`.
            question: What the rows answer, or what to code them for.
            other: Add the code "other", for rows that fit none.

        Example:
            >>> preset = book.preset(several=True, tone=True, question="What went wrong?")
        """
        code = self._enum(other)
        size = {"min_items": 1} if other or not several else {}
        if tone or quotes:
            size |= {} if several else {"max_items": 1}
            fields = {"mentions": {"type": "array", "items": _mention(code, tone, quotes), **size}}
        else:
            many = {"codes": {"type": "array", "items": code, **size}}
            fields = many if several else {"code": code}
        # No code is named here, so that an edit of the book leaves the question as it is.
        parts = [_text(question), _SEVERAL if several else _ONE, "{row_json}"]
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
        table = self.frame.drop(columns="origin").astype("string").fillna("")
        titles = [title for title in table if any(table[title])]
        return str(render("codebook.html", titles=titles, codes=table.to_dict("records")))

    def _enum(self, other: bool) -> dict[str, Any]:
        codes = list(Codebook(self))  # refuses an empty book
        if other and OTHER not in self and not any(OTHER in code.origins for code in codes):
            codes.append(Code(OTHER, "None of the other codes fits.", origins=(OTHER,)))
        keys = {
            "definitions": {code.name: code.definition for code in codes if code.definition},
            "examples": {code.name: list(code.examples) for code in codes if code.examples},
            "nets": {code.name: code.net for code in codes if code.net},
            "origins": {code.name: list(code.origins) for code in codes},
        }
        values = [code.name for code in codes]
        return {"type": "enum", "values": values} | {key: by for key, by in keys.items() if by}

    def _swap(self, old: list[Code], new: Code) -> Self:
        return self._set(new if code == old[0] else code for code in self if code not in old[1:])

    def _set(self, given: Iterable[Code]) -> Self:
        """Every edit ends here, so one that is refused changes nothing."""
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
                    f"The code {code.name!r} would be in the book twice. Rename or merge them."
                )
            seen.add(code.name.casefold())
        self._codes = _with_origins([replace(c, net=nets[c.net.casefold()]) for c in codes])
        return self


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


def _codes_in_table(table: pd.DataFrame) -> Iterator[Code]:
    if not table.columns.is_unique:
        raise ToolkitError("Two columns of the codebook have one name. Rename or drop one.")
    labels = {}
    for name in _COLUMNS:
        spellings = (name, f"{name}s", name.removesuffix("s"), *_ALSO.get(name, ()))
        if found := [label for word in spellings for label in matching(word, table.columns)]:
            labels[found[0]] = name
    if "code" not in labels.values():
        raise ToolkitError(
            f"There is no column 'code', only {', '.join(map(repr, table.columns[:10]))}. "
            "Write code above the names of the codes."
        )
    if unused := [label for label in table.columns if label not in labels]:
        warn(f"A codebook has code, definition, examples and net. Not used: {unused}.")
    heading = ""  # a net on a row of its own stands over the codes below it
    for number, cells in table[list(labels)].iterrows():
        row = dict.fromkeys(_COLUMNS) | dict(zip(labels.values(), cells, strict=True))
        if _text(row["code"]):
            size = int(digits) if (digits := _text(row["size"])).isdecimal() else None
            examples, origins = _lines(row["examples"]), _lines(row["origin"])
            yield Code(
                _text(row["code"]),
                _text(row["definition"]),
                examples,
                _text(row["net"]) or heading,
                size,
                origins,
            )
        elif _text(row["definition"]) or _lines(row["examples"]):
            raise ToolkitError(f"Row {number} has no code. Name it, or delete the row.")
        else:
            heading = _text(row["net"]) or heading


def _tidied(code: Code) -> Code:
    if isinstance(code.name, Mapping | list | tuple) or not (name := _text(code.name)):
        raise ToolkitError("A code needs a name, as text. For more, give a mapping or a DataFrame.")
    definition, net = _text(code.definition), _text(code.net)
    is_rest = means_other(definition if name.isdecimal() else name)
    origins = _lines(code.origins) or ((OTHER,) if is_rest else ())
    return Code(name, definition, _lines(code.examples), net, code.size, origins)


def _with_origins(codes: list[Code]) -> list[Code]:
    """No two codes share an origin. A row that was copied in Excel is a new code."""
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
    """The lines of a cell, or the members of a list."""
    if isinstance(given, str):
        given = given.splitlines()
    texts = map(_text, given if isinstance(given, Iterable) else [given])
    return tuple(dict.fromkeys(filter(None, texts)))
