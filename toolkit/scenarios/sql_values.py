"""Write values into SQL so that each stays a value.

A marker takes each value's place, the dialect's tokenizer says where the markers fell, and those
tokens are written anew. Values are escaped rather than bound because no driver binds inside
`INTERVAL '3 days'`, `DATE '...'` or `CREATE VIEW`.
"""

import math
import re
import secrets
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType as Kind

from toolkit.errors import ToolkitError
from toolkit.scenarios.injection import Value, parts_of
from toolkit.scenarios.parameters import as_text
from toolkit.scenarios.sql_syntax import parse, tokenize

_MARK = f"value_{secrets.token_hex(8)}_"
_MARKER = re.compile(rf"{_MARK}(\d+)_")
_STRINGS = {Kind.STRING, Kind.BYTE_STRING, Kind.HEREDOC_STRING, Kind.NATIONAL_STRING}
_JOINERS = {Kind.DPIPE, Kind.PLUS, Kind.DCOLON, Kind.DOT, Kind.COLLATE}
# A string after one of these words is itself run as SQL, or names something.
_BEFORE_CODE = {"AS", "DO", "EXEC", "EXECUTE", "IMMEDIATE", "PLPGSQL", "QUERY", "SP_EXECUTESQL"}
_BACKSLASH_IN_LIKE = {"postgres", "mysql", "redshift", "bigquery", "clickhouse"}


def render(sql: str, dialect: str) -> str:
    """`sql`, as `fill` made it, with every value escaped for the place where it stands."""
    marked, values = "", []
    for part in parts_of(sql):
        if isinstance(part, Value):
            values.append(part)
            part = f"{_MARK}{len(values) - 1}_"
        marked += part
    return _Statement(marked, values, dialect).write() if values else marked


class _Statement:
    def __init__(self, marked: str, values: list[Value], dialect: str) -> None:
        self.marked, self.values, self.dialect = marked, values, dialect
        self.tokens = tokenize(marked, dialect)
        self.written = [marked[token.start : token.end + 1] for token in self.tokens]

    def write(self) -> str:
        for index, token in enumerate(self.tokens):
            if _MARKER.search(self.written[index]):
                self.written[index] = self._token(index)
            elif token.token_type in (Kind.LIKE, Kind.ILIKE):
                self._like(index + 1)
        # Comments go: an apostrophe in one makes DuckDB alter the spaces in later strings.
        sql, position = "", 0
        for token, written in zip(self.tokens, self.written, strict=True):
            gap = self.marked[position : token.start]
            sql += ("\n" if "\n" in gap else " " if gap else "") + written
            position = token.end + 1
        return sql

    def _token(self, index: int) -> str:
        token = self.tokens[index]
        values = [self.values[int(number)] for number in _MARKER.findall(token.text)]
        if token.token_type == Kind.IDENTIFIER:
            return exp.to_identifier(self._text(token.text), quoted=True).sql(self.dialect)
        if token.token_type not in _STRINGS and all(map(_is_digits, values)):
            return self._text(self.written[index])
        alone = _MARKER.fullmatch(token.text) is not None
        if self._is_name_or_code(index) or not (alone or token.token_type in _STRINGS):
            raise ToolkitError(
                f"The parameter {values[0].name!r} stands where SQL needs a name or code, not a "
                "value. For a name, put the placeholder in double quotes; for SQL that you trust, "
                "use the type x."
            )
        if token.token_type == Kind.VAR:
            return self._bare(index, values[0])
        return "NULL" if alone and values[0].value is None else self._quoted(index, str)

    def _is_name_or_code(self, index: int) -> bool:
        token = self.tokens[index]
        before = [word.upper() for word in self.written[:index] if word != "("][-1:]
        # Text that touches a word would give the literal a prefix, as in E'...'.
        neighbour = self.marked[token.start - 1 : token.start]
        return (
            not _BEFORE_CODE.isdisjoint(before)
            or token.token_type not in {*_STRINGS, Kind.VAR}
            or (token.token_type == Kind.VAR and (neighbour.isalnum() or neighbour in list("&'")))
            or token.text in _names(self.marked, self.dialect)
        )

    def _text(self, marked: str, escape: Callable[[str], str] = str) -> str:
        text = _MARKER.sub(lambda match: escape(self.values[int(match[1])].in_text()), marked)
        return _without_nul(text)

    def _quoted(self, index: int, escape: Callable[[str], str], text: str | None = None) -> str:
        token = self.tokens[index]
        literal = self._literal(self._text(text or token.text, escape))
        national = token.token_type == Kind.NATIONAL_STRING and literal.startswith("'")
        return f"N{literal}" if national else literal

    def _bare(self, index: int, value: Value) -> str:
        if isinstance(value.value, float) and math.isfinite(value.value):
            return _number(value.text)
        if not isinstance(value.value, list):
            return self._literal(value.value)
        items = ", ".join(map(self._literal, value.value))
        around = [self._kind(index + offset) for offset in (-2, -1, 1)]
        if around == [Kind.IN, Kind.L_PAREN, Kind.R_PAREN]:
            self.written[index - 1] = self.written[index + 1] = ""
            return " " + self._in_list(index - 2, items)
        if around[1] == Kind.IN:
            return self._in_list(index - 1, items)
        return f"[{items}]" if self.dialect == "duckdb" else self._literal(value.text)

    def _in_list(self, keyword: int, items: str) -> str:
        """SQL has no empty list, and the answer for a list of NULL is NULL."""
        negated = self._kind(keyword - 1) == Kind.NOT
        return f"({items})" if items else f"(NULL) IS {'NOT FALSE' if negated else 'TRUE'}"

    def _literal(self, value: Any) -> str:
        if value is None or isinstance(value, bool):
            return exp.convert(value).sql(self.dialect)
        if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            return _number(str(value))
        text = _without_nul(as_text(value))
        if self.dialect == "postgres" and "\\" in text:
            # This form means the same whatever the server's standard_conforming_strings.
            return " E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
        return exp.Literal.string(text).sql(self.dialect)

    def _like(self, start: int) -> None:
        """In a pattern whose wildcards the author wrote, a value's own % and _ are not wild."""
        end = self._end_of_operand(start)
        pieces = [
            index
            for index in range(start, end + 1)
            if self._kind(index) in _STRINGS or _MARKER.fullmatch(self.tokens[index].text)
        ]
        pattern = "".join(self.tokens[index].text for index in pieces)
        given = "".join(self.values[int(number)].text for number in _MARKER.findall(pattern))
        declared = self._kind(end + 1) == Kind.ESCAPE and self._kind(end + 2) in _STRINGS
        sign = self.tokens[end + 2].text if declared else "\\"
        special = re.compile(f"[%_{re.escape(sign)}]")
        if not (re.search("[%_]", _MARKER.sub("", pattern)) and special.search(given)):
            return
        must_declare = not declared and self.dialect not in _BACKSLASH_IN_LIKE
        for index in pieces:
            text = self.tokens[index].text
            self.written[index] = self._quoted(
                index,
                lambda value: special.sub(lambda match: sign + match[0], value),
                text.replace(sign, sign * 2) if must_declare else text,
            )
        if must_declare:
            self.written[end] += f" ESCAPE {self._literal(sign)} "

    def _end_of_operand(self, start: int) -> int:
        depth = 0
        for index in range(start, len(self.tokens)):
            kind, following = self._kind(index), self._kind(index + 1)
            depth += (kind == Kind.L_PAREN) - (kind == Kind.R_PAREN)
            if depth <= 0 and kind not in _JOINERS and following not in {*_JOINERS, Kind.L_PAREN}:
                return index
        return len(self.tokens) - 1

    def _kind(self, index: int) -> Kind | None:
        return self.tokens[index].token_type if 0 <= index < len(self.tokens) else None


@lru_cache(maxsize=64)
def _names(marked: str, dialect: str) -> set[str]:
    """What stands for a table or a sort key. A literal there reads a file, or sorts nothing."""
    return {
        node.name
        for tree in parse(marked, dialect) or []
        for node in tree.find_all(exp.Table, exp.Column, exp.Literal)
        if isinstance(node, exp.Table) or isinstance(node.parent, exp.Ordered | exp.Group)
    }


def _is_digits(value: Value) -> bool:
    return type(value.value) is int and value.value >= 0


def _number(text: str) -> str:
    """Brackets keep a minus sign from making a comment with the one before it."""
    return f"({text})" if text.startswith("-") else text


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ToolkitError("A value holds the character NUL, which SQL cannot carry. Remove it.")
    return text
