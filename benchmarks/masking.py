"""How many phone numbers masking misses, and how much else it hits. `phonenumbers` is the peer."""

import csv
import os
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import phonenumbers
from phonenumbers import PhoneNumberFormat, PhoneNumberType

from toolkit.redact import redact

COUNTRIES = "US GB DE FR ES IT NL PL SE RU TR IN CN JP AU BR MX ZA NG SG".split()  # noqa: SIM905
SENTENCES = [
    "{}",
    "Please call me on {}.",
    "I am Jo, {}, and my parcel is late",
    "Ph:{}",
    "Nobody answered at {} on 12.03.2026",
    "Erreichbar unter {} ab 14:30",
    "my order never came ({})",
    "请联系{}谢谢",
]
TEXTS = ["banking77_train.csv", "lounge_reviews.csv", "nlupp_banking.csv", "uci_sentiment.csv"]


def valid_number(country: str, chance: random.Random) -> phonenumbers.PhoneNumber:
    """The country's example of a mobile or a fixed line, with its last digits drawn anew."""
    kind = chance.choice([PhoneNumberType.MOBILE, PhoneNumberType.FIXED_LINE])
    example = phonenumbers.example_number_for_type(country, kind)
    assert example
    start = phonenumbers.format_number(example, PhoneNumberFormat.E164)[:-7]
    while True:
        number = phonenumbers.parse(f"{start}{chance.randrange(10**7):07}")
        if phonenumbers.is_valid_number(number):
            return number


def forms(number: phonenumbers.PhoneNumber) -> dict[str, str]:
    national = phonenumbers.format_number(number, PhoneNumberFormat.NATIONAL)
    abroad = phonenumbers.format_number(number, PhoneNumberFormat.INTERNATIONAL)
    groups = re.findall(r"\d+", national)
    digits = "".join(groups)
    return {
        "national": national,
        "digits alone": digits,
        "spaces": " ".join(groups),
        "dashes": "-".join(groups),
        "dots": ".".join(groups),
        "threes": " ".join(re.findall(r"\d{4}$|\d{1,3}", digits)),
        "international": abroad,
        "international, unbroken": re.sub(r"[^+\d]", "", abroad),
        "00 for +": abroad.replace("+", "00"),
        "no +": re.sub(r"\D", "", abroad),
    }


def cases(each: int, seed: int = 0) -> Iterator[tuple[str, str, str, str]]:
    """The country, the form, the sentence and the number, for `each` numbers a country."""
    chance = random.Random(seed)
    for country in COUNTRIES:
        for _ in range(each):
            for form, typed in forms(valid_number(country, chance)).items():
                yield country, form, chance.choice(SENTENCES), typed


def is_missed(masked: str, sentence: str) -> bool:
    """Whether even one digit of the number is left."""
    return len(re.findall(r"\d", masked)) > len(re.findall(r"\d", sentence))


def by_library(countries: list[str]) -> Callable[[str], str]:
    def mask(text: str) -> str:
        for country in countries:
            for found in reversed(list(phonenumbers.PhoneNumberMatcher(text, country))):
                text = f"{text[: found.start]}[phone]{text[found.end :]}"
        return text

    return mask


def public_texts() -> list[str]:
    """Each row's longest cell, which is its text."""
    folder, texts = Path(os.environ.get("ROWSIGHT_TEST_DATA", "../shared"), "data"), []
    for name in TEXTS:
        with (folder / name).open(encoding="utf-8", newline="") as file:
            texts += [max(row, key=len) for row in list(csv.reader(file))[1:]]
    return texts


def main() -> None:
    numbers, texts = list(cases(each=100, seed=1)), public_texts()
    print(f"{len(numbers):,} numbers, {len(texts):,} public texts. Target: at most 2% missed.\n")
    print("| masker | missed | worst country | worst form | public texts changed |")
    print("|---|---:|---|---|---:|")
    maskers = {"Rowsight": redact, "phonenumbers, told US": by_library(["US"])}
    maskers["phonenumbers, told all 20"] = by_library(COUNTRIES)
    for name, mask in maskers.items():
        missed = [case for case in numbers if is_missed(mask(case[2].format(case[3])), case[2])]
        worst = []
        for at in (0, 1):
            [(key, count)] = Counter(case[at] for case in missed).most_common(1) or [("none", 0)]
            worst.append(f"{key}, {count / max(1, sum(case[at] == key for case in numbers)):.1%}")
        changed = sum(mask(text) != text for text in texts)
        print(f"| {name} | {len(missed) / len(numbers):.2%} | {' | '.join(worst)} | {changed} |")


if __name__ == "__main__":
    main()
