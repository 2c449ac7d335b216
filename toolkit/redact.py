"""Mask e-mail addresses, phone numbers, card numbers and IBANs in free text.

Every repetition in these patterns has an upper limit, so the time is linear on any input.
"""

import re
from collections.abc import Callable, Mapping
from numbers import Number
from typing import Any

import numpy as np

# Not \w: scripts that are written without spaces would fuse with the number beside them.
_WORD = r"0-9A-Za-z\u00c0-\u052f"
# A line may wrap within a number, and pasted text brings marks that have no width.
_SPACE = r"[\s\u00ad\u200b-\u200f\u2060\ufeff]"
_DASH = r"[-\u2010-\u2015\u2212]"

_EMAIL = re.compile(
    rf"[{_WORD}_][{_WORD}_.%+'-]{{0,63}}(?:[@\uff20]|%40)"
    rf"(?:[{_WORD}-]{{1,63}}+\.){{1,8}}(?!\d)[{_WORD}]{{2}}(?:-{{0,2}}[{_WORD}]){{0,61}}"
)

_IBAN_COUNTRIES = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_GROUP_GAP = rf"(?:{_SPACE}?{_DASH}{_SPACE}?|\s{{1,2}}|\.)"
_IBAN_SHAPES = "|".join(
    rf"(?:{countries.replace(' ', '|')}){_SPACE}?\d\d(?:{_GROUP_GAP}?[A-Z0-9]){{{length - 4}}}"
    for length, countries in _IBAN_COUNTRIES.items()
)
_IBAN = re.compile(rf"(?i)(?=[A-Z]{{2}}{_SPACE}?\d\d)(?:{_IBAN_SHAPES})(?!\d)")

_FOURS = rf"[2-6]\d{{3}}(?:{_GROUP_GAP}?\d{{4}}){{3}}"
# Cards of sixteen digits are tried first, since three digits after them are often a security code.
_CARDS = [
    re.compile(rf"(?<!\d)(?<!\b\d\.)(?:{shape})(?!\d)")
    for shape in (
        _FOURS,
        rf"(?=[4-6]){_FOURS}{_GROUP_GAP}?\d{{3}}|(?=5[06-8]|6){_FOURS}{_GROUP_GAP}?\d\d",
        rf"3\d{{3}}{_GROUP_GAP}?\d{{6}}{_GROUP_GAP}?\d{{4,5}}|4\d{{12}}",
        rf"3\d{{3}}(?:{_GROUP_GAP}\d{{4}}){{2}}{_GROUP_GAP}\d{{2,3}}",
    )
]

# People type phone numbers in more ways than any list of national formats covers. So any run of
# 7 digits or more counts as a phone number, unless it is clearly something else.
_GAP = rf"(?:{_SPACE}?(?:{_DASH}|[/(]|\)(?:{_DASH}|\.)?){_SPACE}?|{_SPACE}{{1,2}}|[._])"
_CURRENCY = r"(?:[$€£¥₽]|(?:usd|eur|euros?|gbp|rub|pln|zł|kr|р|руб\w{0,4})\b)"
_MEASURE = r"(?:[cmk]m|kg|ml|lbs?|inch(?:es)?|miles|points|см|мм|кг)\b"
# A currency sign followed by digits belongs to those digits, not to the number before it.
_UNIT = rf"{_SPACE}?(?:{_CURRENCY}(?!{_SPACE}?\d)|%|{_MEASURE})"
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_DATE_TIME_OR_PRICE = r"""(?:
    [0-3]?\d[-./\ ][0-3]?\d[-./\ ](?:19|20)\d\d | (?:19|20)\d\d[-./][01]?\d[-./][0-3]?\d
  | [0-3]?\d[./][0-3]?\d[./]\d\d | \d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?
  | \d{1,6}[.,]\d\d? | \d\d?/(?:5|10)
)(?![-./]?\d)"""
# A phone number ends before any date, price or rating that follows it.
_NUMBER = rf"""\d(?:
    (?!{_SPACE}(?:{_DATE_TIME_OR_PRICE}|\d(?!{_GAP}?\d))){_GAP}?\d
){{6,29}}+(?!\d)"""
_PHONE_WORD = r"""
    \b(?:(?:tele|cell)?phone|ph|t[eé]l(?:[eé][fp]\w{2,8})?|mob(?:ile?)?|cell|fax|whatsapp|handy
      |(?:call|contact|text|reach|ring)(?:\s(?:me|us))?(?:\sback)?|my\snumber
      |тел(?:ефон\w{0,2})?|моб(?:ильный)?|(?:по|пере)?звонит[еь](?:\sмне)?|мой\sномер)
    (?:\s(?:number|no|is|at|on|по|на|номеру?)){0,2}[\s.:\#№-]{0,4}
"""
_MONEY_WORD = r"""
    \b(?:paid|pay|costs?|price|total|spent|charged|refund(?:ed)?|owed?|worth|budget|salary|amount
      |(?:за|о)платила?|сто(?:ит|ил[аои]?)|цена|сумм[аеу]|итого)
    (?:\s(?:me|us|is|was|of|about|over|nearly|около|более)){0,2}[\s:]{1,3}
"""
_REFERENCE_WORD = r"""
    \b(?:order|invoice|ticket|tracking|serial|ref(?:erence)?|sku|id|booking|confirmation|receipt
      |заказ\w{0,2}|сч[её]т\w?|артикул)
    (?:\s(?:number|no|id|is|номер)\.?){0,2}[\s:\#№]{0,4}
"""
_THOUSANDS = r"(?:[\s.]\d{3})"
_CLOCK = r"(?:[01]\d|2[0-4])\.?[0-5][05]"
_SOMETHING_ELSE = rf"""
    {_DATE_TIME_OR_PRICE}
  | \+?[1-9](?:{_GAP}?\d){{0,14}}+(?:,\d\d)?{_UNIT}                 # 180-90-75 cm
  | (?:{_CURRENCY}{_SPACE}?[1-9]\d{{0,11}}{_THOUSANDS}{{0,6}}(?:\.\d\d)?
      | {_MONEY_WORD}[1-9]\d{{0,2}}{_THOUSANDS}{{2,4}}              # paid 12 345 678
      | [1-9]{_THOUSANDS}{{2}} | [1-9]\d{_THOUSANDS}[\s.]000        # 1 250 500, 12 345 000
      | (?:19|20)\d\d(?:{_GAP}(?:19|20)\d\d){{1,5}}                 # years
      | {_CLOCK}{_SPACE}?{_DASH}{_SPACE}?{_CLOCK}                   # 0830-0930
      | [1-9]\d?00(?:{_GAP}\d\d?00){{1,5}}                          # 500 600 700
      | [1-9](?:[\s.]?\d){{0,9}}(?:[\s.]?000){{2}}                  # millions
      | [1-9](?:{_SPACE}[1-9]0?){{6,29}}                            # ratings
      | {_OCTET}(?:\.{_OCTET}){{3}}                                 # an IP address
      | (?:1[0-8]|[1-9])?\d\.\d{{4,30}}                             # a coordinate or a fraction
      | [0-8]\d{{4}}-\d{{4}} | 000\d{{4,30}} | 97[89](?:-?\d){{10}} # ZIP+4, a padded code, an ISBN
      | \d{{4}}(?:{_GAP}\d{{4}}){{3}}                               # a card's shape, but no card
    )(?!{_GAP}?\d)
  | (?-i:\b[A-Z\d]{{0,20}}[A-Z]{{2}})-?\d[\d-]{{0,30}}+(?!{_SPACE}\d)  # ORD-2024-001234
  | {_REFERENCE_WORD}\d{{5,30}}+(?!{_GAP}\d)
  | (?:\#|№\s?)\d{{5,9}}+(?!{_GAP}?\d)          # with more digits, it may be a whole phone number
"""
_PHONE = re.compile(
    rf"""(?P<word>{_PHONE_WORD})(?!{_DATE_TIME_OR_PRICE})\(?\+?{_NUMBER}(?!{_UNIT})
    | (?<!\d)(?P<kept>{_SOMETHING_ELSE})
    | (?:\((?=\+?\d{{1,5}}\)))?(?:\+{_SPACE}?)?(?<!\d){_NUMBER}""",
    re.VERBOSE | re.IGNORECASE,
)
_DIGIT = re.compile(r"\d")
# A spreadsheet stores a phone number that has no spaces as a number.
_ONLY_A_NUMBER = re.compile(r"\s*\d{7,15}(?:\.0+)?\s*")


def redact(text: str) -> str:
    """Replace contact and payment details in `text` with [email], [iban], [card] or [phone].

    Names, postal addresses and other identifiers are not caught.

    Args:
        text: Any text. If it is nothing but 7 to 15 digits, it is taken for a phone number.

    Example:
        toolkit.redact.redact("call Jo on 2125550147")  # "call Jo on [phone]"
    """
    if "@" in text or "\uff20" in text or "%40" in text:
        text = _EMAIL.sub("[email]", text)
    if not _DIGIT.search(text):
        return text
    text = _mask(text, _IBAN, _passes_mod_97, "[iban]")
    for card in _CARDS:
        text = _mask(text, card, _passes_luhn, "[card]")
    return "[phone]" if _ONLY_A_NUMBER.fullmatch(text) else _PHONE.sub(_masked_phone, text)


def redact_value(value: Any) -> Any:
    """Apply `redact` to a cell of any type. A cell with nothing to mask is returned unchanged."""
    if isinstance(value, Mapping):
        return {redact_value(name): redact_value(member) for name, member in value.items()}
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return [redact_value(item) for item in value]
    if isinstance(value, bytes | bytearray):
        text = value.decode("utf-8", "replace").replace("\0", "")  # UTF-16 has them between digits
    else:
        text = re.sub(r"\.0+$", "", str(value)) if isinstance(value, Number) else str(value)
    is_measure = isinstance(value, Number) and "." in text
    return value if is_measure or (masked := redact(text)) == text else masked


def _masked_phone(match: re.Match[str]) -> str:
    word = match["word"] or ""
    if match["kept"] or sum(map(str.isdecimal, match[0])) <= 15:
        return match["kept"] or f"{word}[phone]"
    # Too long for one number: two side by side, or else a code.
    return f"{word}[phone] [phone]" if re.search(r"[\s/]", match[0]) else match[0]


def _mask(text: str, shape: re.Pattern[str], passes: Callable[[str], bool], marker: str) -> str:
    """Replace each match of `shape` that passes its checksum with `marker`.

    After a match that fails, the search goes on from the next character, since a valid number may
    start inside the failed match.
    """
    pieces, copied, position = [], 0, 0
    while match := shape.search(text, position):
        if passes("".join(filter(str.isalnum, match[0]))):
            pieces += [text[copied : match.start()], marker]
            copied = position = match.end()
        else:
            position = match.start() + 1
    return "".join([*pieces, text[copied:]])


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number)]
    doubled = [sum(divmod(2 * digit, 10)) for digit in digits[1::2]]
    return sum(digits[::2] + doubled) % 10 == 0


def _passes_mod_97(iban: str) -> bool:
    rotated = iban[4:] + iban[:4]
    return iban.isascii() and int("".join(str(int(char, 36)) for char in rotated)) % 97 == 1
