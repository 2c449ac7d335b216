"""Mask e-mail addresses, phone numbers, card numbers and IBANs in free text.

Every repeat in these patterns is bounded, which keeps the time linear on any input.
"""

import re
from collections.abc import Callable
from numbers import Number
from typing import Any

# Not \w: scripts that are written without spaces would fuse with the number beside them.
_WORD = r"0-9A-Za-z\u00c0-\u052f"
_SPACE = r"[ \u00a0\u2009\u202f]"
_DASH = r"[-\u2010-\u2015\u2212]"

_EMAIL = re.compile(
    rf"[{_WORD}_][{_WORD}_.%+'-]{{0,63}}(?:@|%40)"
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
# Sixteen digits come first: three more after them are a security code more often than not.
_CARDS = [
    re.compile(rf"(?<![{_WORD}])(?<!\b\d\.)(?:{shape})(?!\d)")
    for shape in (
        _FOURS,
        rf"(?=[4-6]){_FOURS}{_GROUP_GAP}?\d{{3}}|(?=5[06-8]|6){_FOURS}{_GROUP_GAP}?\d\d",
        rf"3\d{{3}}{_GROUP_GAP}?\d{{6}}{_GROUP_GAP}?\d{{4,5}}|4\d{{12}}",
        rf"3\d{{3}}(?:{_GROUP_GAP}\d{{4}}){{2}}{_GROUP_GAP}\d{{2,3}}",
    )
]

_GAP = rf"(?:{_SPACE}?{_DASH}{_SPACE}?|{_SPACE}{{1,2}}|\.)"
_ANY_GAP = rf"(?:{_GAP}?\(|\){_GAP}?|{_SPACE}?/{_SPACE}?|{_GAP})"
_END = rf"(?!\d|{_DASH}\d)"
_CURRENCY = r"(?:[$€£₽]|(?:usd|eur|euros?|gbp|rub|pln|zł|kr|р|руб\w{0,4})\b)"
_DATE_TIME_OR_PRICE = r"""(?:
    \d\d?[-./\ ]\d\d?[-./\ ](?:19|20)\d\d | (?:19|20)\d\d[-./]\d\d?[-./]\d\d?
  | [0-3]?\d[./][0-3]?\d[./]\d\d | \d\d?:\d\d(?::\d\d)? | \d{1,6}[.,]\d\d? | \d\d?/(?:5|10)
)(?![-./]?\d)"""


def _digits(fewest: int, most: int) -> str:
    """Digits in any grouping, which stop short of a date, a price or a rating after them."""
    digit = rf"(?!{_SPACE}{_DATE_TIME_OR_PRICE}){_ANY_GAP}?\d"
    return rf"(?:{digit}){{{fewest},{most}}}(?<!{_SPACE}\d)(?!\.\d){_END}"


_SURE_PHONE = rf"""
    (?:\(\+(?=\d{{1,3}}\))|\+{_SPACE}?)
        (?:[17](?:{_ANY_GAP}?\d){{10}}(?!\d)|[2-689]{_digits(7, 14)}(?!{_SPACE}?{_CURRENCY}))
  | (?<![{_WORD}])(?<![\dA-Z]{_DASH})(?<!\d\.)(?:
        (?:1{_GAP}?)?(?:\(\d{{3}}\){_GAP}?|\d{{3}}(?:{_GAP}|/))\d{{3}}{_GAP}\d{{4}}  # US, Italy
      | (?:1{_GAP}?)?\(\d{{3}}\){_GAP}?\d{{7}}
      | (?:[178]{_GAP}?)?\([3-9]\d{{2,4}}\){_GAP}?(?:\d{_GAP}?){{4,6}}\d
      | (?:[78]{_GAP}?)?[3489]\d\d{_GAP}\d{{3}}{_GAP}\d\d{_GAP}?\d\d                 # Russia
      | [78]{_GAP}?[3489]\d\d{_GAP}\d{{7}} | [78]{_GAP}[3489]\d{{9}}
      | 8{_GAP}[348]\d{{3}}(?:{_GAP}\d\d){{3}}
    ){_END}
"""
_NOT_A_PHONE = rf"""
    (?<!\d){_DATE_TIME_OR_PRICE}
  | {_CURRENCY}{_SPACE}?[1-9]\d{{0,2}}(?:[\s.]\d{{3}}){{1,6}}{_END}
  | (?<!\d)[1-9]\d{{0,2}}(?:[\s.]\d{{3}}){{1,6}}(?:,\d\d)?{_SPACE}?{_CURRENCY}
  | (?<!\d)[1-9]\d{{0,2}}(?:[\s.]\d{{3}}){{3,6}}(?!\d)
  | \b(?:order|invoice|ticket|tracking|serial|ref|sku|id|заказ\w{{0,2}}|сч[её]т\w?|артикул)
    (?:\s(?:number|no|id|is|номер)\.?){{0,2}}[\s:\#№]{{0,4}}(?!00|{_SURE_PHONE})\d[\d-]{{0,30}}
"""
_PHONE_WORD = r"""
    \b(?:(?:tele|cell)?phone|t[eé]l(?:[eé][fp]\w{2,8})?|mobile?|cell|fax|whatsapp|handy
      |(?:call|text|reach)(?:\s(?:me|us))?(?:\sback)?|my\snumber
      |тел(?:ефон\w{0,2})?|моб(?:ильный)?|(?:по|пере)?звонит[еь](?:\sмне)?|мой\sномер)
    (?:\s(?:number|no|is|at|on|по|на|номеру?)){0,2}[\s.:\#-]{0,4}
"""
_LIKELY_PHONE = rf"""
    (?<![{_WORD}\#№])(?<![{_WORD}]{_DASH})(?<!\d[.:])(?:
        00[1-9]\d{{0,2}}(?={_ANY_GAP}){_digits(7, 12)}             # 00 for +
      | (?!\d{{5}}-\d{{4}}\b)(?:
            0[1-9]\d\d{_ANY_GAP}\d{{8}}{_END}                      # Europe, with the trunk 0
          | \(?0(?=[1-9]\d{{0,3}}{_ANY_GAP}){_digits(8, 10)})
      | (?:[78]9\d{{9}}|8(?:800|49[59]|812)\d{{7}}                 # unbroken mobiles and lines
          | 0[67]\d{{8}}|07\d{{9}}|01[5-7]\d{{8,9}}
          | [5-9]\d\d(?:(?:{_SPACE}|{_DASH})\d{{3}}){{2}}          # Spain, Poland, Portugal
          | [6-9]\d\d(?:{_SPACE}\d\d){{3}}|9\d{_SPACE}\d{{3}}(?:{_SPACE}\d\d){{2}}
          | \A(?:1?[2-9]\d\d[2-9]\d{{6}}|0[1-9]\d{{8,9}})\Z        # a cell with nothing else
          | 3\d\d{_SPACE}\d{{7}}                                   # Italy
          | \d{{3}}(?:{_DASH}\d\d){{2}}                            # Russia, within a city
        )(?![{_WORD}]){_END}
    )
"""
_PHONE = re.compile(
    rf"""{_SURE_PHONE} | (?P<kept>{_NOT_A_PHONE})
    | (?P<word>{_PHONE_WORD})(?!{_DATE_TIME_OR_PRICE})(?=[\d(]){_digits(7, 15)}
        (?!{_SPACE}?{_CURRENCY})
    | {_LIKELY_PHONE}""",
    re.VERBOSE | re.IGNORECASE,
)
_DIGIT = re.compile(r"\d")
_WHOLE_NUMBER = re.compile(r"(\d+)(?:\.0+)?")


def redact(text: str) -> str:
    """`text` with [email], [iban], [card] and [phone] in place of what they stand for.

    Names, postal addresses and other identifiers are not caught.
    """
    if "@" in text or "%40" in text:
        text = _EMAIL.sub("[email]", text)
    if not _DIGIT.search(text):
        return text
    text = _mask(text, _IBAN, _passes_mod_97, "[iban]")
    for card in _CARDS:
        text = _mask(text, card, _passes_luhn, "[card]")
    return _PHONE.sub(lambda match: match["kept"] or f"{match['word'] or ''}[phone]", text)


def redact_value(value: Any) -> Any:
    """`redact` for any cell: text, a whole number, or the members of a list or an object."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, dict):
        return {redact_value(name): redact_value(member) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return [redact_value(item) for item in value]
    # A spreadsheet stores a phone or card number that has no spaces as a number.
    if isinstance(value, Number) and (whole := _WHOLE_NUMBER.fullmatch(str(value))):
        return value if (masked := redact(whole[1])) == whole[1] else masked
    return value


def _mask(text: str, shape: re.Pattern[str], passes: Callable[[str], bool], marker: str) -> str:
    """Like `sub`, but a match that fails its checksum hides no real one that starts inside it."""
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
