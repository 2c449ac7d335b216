"""The numbers, dates and booleans in a CSV's text, as a workbook would hold them."""

import re
from collections.abc import Sequence
from typing import Any

from toolkit.tables.dates import certain_dates, looks_like_date
from toolkit.tables.values import EXCEL_DIGITS, whole

_BOOLEANS = {"TRUE": True, "FALSE": False, "ИСТИНА": True, "ЛОЖЬ": False}
_CODE = re.compile(rf"0[0-9]+|\+[0-9]{{7,}}|-?[0-9]{{{EXCEL_DIGITS + 1},}}")
_NUMBERS = {
    mark: re.compile(
        rf"-?(?:0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?:[{thousands}\xa0\u202f'’][0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]+)?(?:[eE][-+][0-9]{{2}})?"
    )
    for mark, thousands in (".,", ",.")
}
_NOT_DIGITS = {mark: re.compile(rf"[^-+0-9eE{mark}]") for mark in ".,"}
_CHOICE = re.compile("[1-9][0-9]?")
_LONGEST = 40


def is_text(cell: str) -> bool:
    """Whether a CSV cell holds words, and not a number or a date."""
    text = cell.strip()
    is_number = text.isdecimal() or any(pattern.fullmatch(text) for pattern in _NUMBERS.values())
    return not (is_number or looks_like_date(text))


def typed(cells: Sequence[str | None], separator: str) -> list[Any]:
    """A column with its values typed. Whatever is in doubt stays text, as it was written."""
    distinct = {cell: cell.strip() for cell in set(cells) if cell and not cell.isspace()}
    texts = set(distinct.values())
    short = {text for text in texts if len(text) <= _LONGEST}
    values: dict[str, Any] = _numbers(short, separator, len(texts))
    dates = certain_dates(short - values.keys())
    if len(dates) * 2 >= len(texts):
        values |= dates
    all_boolean = all(text.upper() in _BOOLEANS for text in texts)
    for text in texts if all_boolean else texts & _BOOLEANS.keys():
        values[text] = _BOOLEANS[text.upper()]
    by_cell = {cell: values[text] for cell, text in distinct.items() if text in values}
    return [by_cell.get(cell, cell) if cell else None for cell in cells]


def _numbers(texts: set[str], separator: str, total: int) -> dict[str, float]:
    if any(map(_CODE.fullmatch, texts)):
        return {}
    point = _parsed(texts, ".")
    comma = {} if _are_choices(texts, separator) else _parsed(texts, ",")
    if len(point) == len(comma) and point != comma:  # 1,234 and 1.234 can each mean two things
        return {}
    numbers = max(point, comma, key=len)
    fractions = [number for number in numbers.values() if isinstance(number, float)]
    if len(set(fractions)) < len(fractions):  # versions, such as 3.1 and 3.10
        return {}
    if len(numbers) * 2 < total:
        return {text: number for text, number in numbers.items() if str(number) == text}
    return numbers


def _are_choices(texts: set[str], separator: str) -> bool:
    """Whether the commas may part a survey's ticked codes, as in 1,2 and 2,3,5."""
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
