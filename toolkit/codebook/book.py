"""`Codebook`, an editable list of categories, and the prompt that asks a model to apply them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd

from toolkit.charts import render
from toolkit.codebook.code import (
    Code,
    distinct_lines,
    joined_tuning,
    merged,
    one_line,
    tidied,
    with_origins,
)
from toolkit.codebook.table import as_table, codes_in_table
from toolkit.errors import ToolkitError, unknown, within
from toolkit.files import StrPath
from toolkit.models import Usage
from toolkit.presets import MAX_CODES, Preset
from toolkit.question import CHOOSE_ONE_CODE, LIST_EACH_CODE, OTHER
from toolkit.tables import (
    Sheet,
    matching,
    read_table,
    write_csv,
    write_workbook,
)

TONES = ("positive", "negative", "neutral")

_OTHER_DEFINITION = "None of the other codes fits."
_SHOWN_IN_NOTEBOOKS = ("number", "code", "definition", "guidance", "examples", "net", "size")


class Codebook:
    """A list of codes (categories) to sort rows of text into.

    Each editing method changes the codebook in place and returns it, so calls can be chained.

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
    def _from_enum(cls, enum: dict[str, Any]) -> Self:
        """Rebuild a codebook from the definition of an enum answer field, such as `preset` writes.

        The catch-all code "other" is left out if `preset` added it.
        """
        codes = (_code_of_enum(enum, str(name)) for name in enum["values"])
        added_by_preset = Code(OTHER, _OTHER_DEFINITION, origins=(OTHER,))
        return cls(code for code in codes if code != added_by_preset)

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
        return as_table(self)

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
        return self._set([*self, Code(name, definition, distinct_lines(examples), net)])

    def edit(
        self,
        name: str,
        *,
        definition: str | None = None,
        examples: Iterable[str] | None = None,
        net: str | None = None,
        guidance: str | None = None,
    ) -> Self:
        """Change some parts of a code. What you do not pass stays as it is.

        Args:
            name: The code to change.
            definition: What belongs under the code.
            examples: Typical texts. They replace the code's present examples.
            net: A broader heading, or "" to remove the present one.
            guidance: Advice to a language model on how to apply the code. Unlike a new
                definition, it leaves your checks of the code in force.

        Example:
            book.edit("price", net="Money")
        """
        code = edited = self[name]
        if definition is not None and one_line(definition) != code.definition:
            edited = replace(edited, definition=definition, definition_from=())
        if examples is not None:
            edited = replace(edited, examples=distinct_lines(examples))
            if set(edited.examples).isdisjoint(code.examples) and not code.guidance:
                edited = replace(edited, examples_from=())
        if net is not None:
            edited = replace(edited, net=net)
        if guidance is not None:
            edited = replace(edited, guidance=guidance)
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
        codes = list(dict.fromkeys(self[name] for name in [*existing, *distinct_lines(names)]))
        if len(codes) < 2:
            raise ToolkitError('A merge needs two codes or more, as in merge(["late", "lost"]).')
        return self._replace_codes(codes, merged(codes, into if into and not existing else None))

    def drop(self, *names: str | Iterable[str]) -> Self:
        """Remove codes from the book. Checks of the other codes still apply.

        Args:
            names: The codes to remove.

        Example:
            book.drop("price", "staff")
        """
        dropped = {self[name] for given in names for name in distinct_lines(given)}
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
        """Make a `Preset`, a prompt with answer fields, that asks a model to apply these codes.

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
        parts = [one_line(question), LIST_EACH_CODE if several else CHOOSE_ONE_CODE, "{row_json}"]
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
        """Return the definition of an enum answer field whose values are this book's codes.

        It carries their definitions, examples and other details. If `other` is true, a catch-all
        code "other" is added, unless the book already has one.
        """
        codes = list(Codebook(self))  # raises an error if the book is empty
        if other and OTHER not in self and not any(OTHER in code.origins for code in codes):
            codes.append(Code(OTHER, _OTHER_DEFINITION, origins=(OTHER,)))
        details: dict[str, Any] = {
            "definitions": {code.name: code.definition for code in codes if code.definition},
            "guidance": {code.name: code.guidance for code in codes if code.guidance},
            "examples": {code.name: list(code.examples) for code in codes if code.examples},
            "nets": {code.name: code.net for code in codes if code.net},
            "origins": {code.name: list(code.origins) for code in codes},
            "numbers": {code.name: code.number for code in codes if code.number},
            "sources": {code.name: _sources(code) for code in codes if _sources(code)},
            "tuned_on": joined_tuning(codes),
        }
        used = {key: by_code for key, by_code in details.items() if by_code}
        return {"type": "enum", "values": [code.name for code in codes]} | used

    def _replace_codes(self, old: list[Code], new: Code) -> Self:
        """Replace the codes in `old` with the one code `new`, at the position of the first."""
        return self._set(new if code == old[0] else code for code in self if code not in old[1:])

    def _set(self, given: Iterable[Code]) -> Self:
        """Validate the given codes, and make them the book's content. Return the book.

        If they are invalid, an error is raised and the book is left unchanged.
        """
        codes = [tidied(code) for code in islice(given, MAX_CODES + 1)]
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
        self._codes = with_origins([replace(c, net=nets[c.net.casefold()]) for c in codes])
        return self


def _code_of_enum(enum: dict[str, Any], name: str) -> Code:
    def part(key: str, default: Any = "") -> Any:
        return enum.get(key, {}).get(name, default)

    sources = part("sources", {})
    return Code(
        name=name,
        definition=part("definitions"),
        examples=tuple(part("examples")),
        net=part("nets"),
        origins=tuple(part("origins")),
        number=part("numbers"),
        examples_from=tuple(sources.get("examples", ())),
        definition_from=tuple(sources.get("definitions", ())),
        guidance=part("guidance"),
        tuned_on=enum.get("tuned_on", "") if part("guidance") or part("examples") else "",
    )


def _sources(code: Code) -> dict[str, list[str]]:
    """Return the table columns that a code's definition and examples were quoted from.

    Discovery builds both from the table's text. The keys are "definitions" and "examples".
    """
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
        return codes_in_table(given)
    if isinstance(given, Mapping):
        return (Code(name, definition) for name, definition in given.items())
    if isinstance(given, str | bytes | PathLike) or not isinstance(given, Iterable):
        raise ToolkitError(
            "A codebook is made from a list of names, a mapping of names to definitions or a "
            "DataFrame. For a file, use Codebook.read(path)."
        )
    return (code if isinstance(code, Code) else Code(code) for code in given)
