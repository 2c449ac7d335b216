"""Recognising numbers, dates and booleans in a CSV's text, to give the types a workbook has."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toolkit.tables.dates import certain_dates, looks_like_date
from toolkit.tables.values import EXCEL_DIGITS, LOOKALIKES, distinct_values, whole

_BOOLEANS = {"TRUE": True, "FALSE": False, "ИСТИНА": True, "ЛОЖЬ": False}
# Identifiers that look like numbers. Real exponents follow one digit, so 12E-03 is a batch number.
_CODE = re.compile(
    rf"0[0-9]+|\+[0-9]{{7,}}|-?[0-9]{{{EXCEL_DIGITS + 1},}}|[0-9]{{2,}}[eE][-+][0-9]+"
)
_CODE_NAME = re.compile(
    r"(?i)(?<!con)versi[oó]|верси|\b(ver|release|firmware|build|section|lot|code$|^origin$)\b"
)
_MONEY_NAME = re.compile(r"(?i)pri[cxsj]|pre[ciçz]|cost|amount|total|sum|fee|paid|цена|сумма|[$€£]")
_AMOUNT = re.compile(r"([-−(]?)[$€£¥₽]? ?(-?)(\d[\d.,'’\s]*?)(?:[.,](\d\d?|\d{4,}))?[ $€£¥₽)]*")
_NUMBERS = {
    mark: re.compile(
        rf"-?(?:0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?:[{thousands}\xa0\u202f'’][0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]+)?(?:[eE][-+][0-9]{{2}})?"
    )
    for mark, thousands in (".,", ",.")
}
_NOT_DIGITS = {mark: re.compile(rf"[^-+0-9eE{mark}]") for mark in ".,"}
_WHOLE = re.compile("[0-9]+")
_CHOICE = re.compile("[1-9][0-9]?")
_LONGEST = 40


def is_text(cell: str) -> bool:
    """Whether a CSV cell holds words, and not a number or a date."""
    text = cell.strip()
    is_number = text.isdecimal() or any(pattern.fullmatch(text) for pattern in _NUMBERS.values())
    return not (is_number or looks_like_date(text))


def amount(cell: object) -> float:
    """Read a cell such as "$1,200.50" or "(300)" as a number. Anything else gives NaN."""
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return float(cell)
    if not isinstance(cell, str) or len(cell) > _LONGEST or not (found := _AMOUNT.fullmatch(cell)):
        return math.nan
    digits = re.sub(r"\D", "", found[3])
    return float(f"{'-' if found[1] or found[2] else ''}{digits}.{found[4] or 0}")


def numbers_in(column: pd.Series) -> NDArray[np.float64]:
    """A column as numbers, including text such as "$1,340.25" or "12,5". The rest is NaN."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    codes, cells = distinct_values(column)
    texts = [cell.strip(" $€£¥₽%") if isinstance(cell, str) else None for cell in cells]
    values = pd.Series(typed(texts, "amount", None), dtype=object).fillna(pd.Series(cells))
    numbers = pd.to_numeric(values, errors="coerce")
    return numbers.to_numpy(dtype=float, na_value=np.nan)[codes]


def typed(cells: Sequence[str | None], name: str, separator: str | None) -> list[Any]:
    """Convert the strings of one CSV column to numbers, dates and booleans, where that is safe.

    Any other cell stays a string. `name` is the column's heading, which helps to recognise codes
    that only look like numbers. `separator` is the file's separator, which helps to tell what a
    comma inside a cell means.
    """
    distinct = {cell: cell.strip() for cell in set(cells) if cell and not cell.isspace()}
    wide = [cell for cell, text in distinct.items() if text > "\uff00" and len(text) <= _LONGEST]
    distinct |= {cell: distinct[cell].translate(LOOKALIKES) for cell in wide}
    texts = set(distinct.values())
    short = {text for text in texts if len(text) <= _LONGEST}
    values: dict[str, Any] = _numbers(short, separator, len(texts))
    if _are_codes(values, name):
        values = {}
    dates = certain_dates(short - values.keys())
    if len(dates) * 2 >= len(texts):
        values |= dates
    all_boolean = all(text.upper() in _BOOLEANS for text in texts)
    for text in texts if all_boolean else texts & _BOOLEANS.keys():
        values[text] = _BOOLEANS[text.upper()]
    by_cell: dict[Any, Any] = {
        cell: values[text] for cell, text in distinct.items() if text in values
    }
    return list(map(by_cell.get, cells, cells))


def _numbers(texts: set[str], separator: str | None, total: int) -> dict[str, float]:
    """Map each text that is a number to its value, using the decimal mark that fits most of them.

    The result is empty if the texts look like codes, or if point and comma fit equally well but
    give different values. `total` is the number of distinct texts in the whole column.
    """
    if any(map(_CODE.fullmatch, texts)):
        return {}
    if all(map(_WHOLE.fullmatch, texts)):
        return {text: int(text) for text in texts}
    point = _parsed(texts, ".")
    comma = {} if _are_choices(texts, separator) else _parsed(texts, ",")
    if len(point) == len(comma) and point != comma:  # 1,234 and 1.234 can each mean two things
        return {}
    numbers = max(point, comma, key=len)
    if len(numbers) * 2 < total:
        return {text: number for text, number in numbers.items() if str(number) == text}
    return numbers


def _are_codes(numbers: dict[str, float], name: str) -> bool:
    """Whether a column's numbers are really versions or codes, in which 3.10 differs from 3.1.

    `numbers` maps each cell's text to its value. One sign is a heading `name` that suggests codes.
    Another is a mix such as 3.1 and 3.10, since prices either have a fixed number of decimals or
    never end in a zero.
    """
    decimals = [text.partition(".")[2] for text in numbers if "." in text]
    if _CODE_NAME.search(name.replace("_", " ")):
        return any(text != str(number) for text, number in numbers.items())
    is_uneven = set(map(len, decimals)) == {1, 2} and any(re.match("[1-9]0", d) for d in decimals)
    return is_uneven and not _MONEY_NAME.search(name)


def _are_choices(texts: set[str], separator: str | None) -> bool:
    """Whether cells such as 1,2 and 2,3,5 may be lists of ticked options rather than decimals."""
    lists = [text.split(",") for text in texts if "," in text]
    rising = all(
        all(map(_CHOICE.fullmatch, codes)) and sorted(set(codes), key=int) == codes
        for codes in lists
    )
    return rising and (separator == "," or any(len(codes) > 2 for codes in lists))


def _parsed(texts: set[str], mark: str) -> dict[str, float]:
    bare = {
        text: _NOT_DIGITS[mark].sub("", text).replace(",", ".")
        for text in filter(_NUMBERS[mark].fullmatch, texts)
    }
    return {
        text: whole(float(digits))
        for text, digits in bare.items()
        if len(digits.lstrip("-").partition(".")[0]) <= EXCEL_DIGITS
    }
