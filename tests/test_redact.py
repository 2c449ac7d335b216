import csv
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.masking import cases, is_missed
from toolkit.redact import redact, redact_value

PRIVATE = {
    "[email]": """
        ann@example.com; Ann.O'Neil+shop@mail.example.co.uk; иван@пример.рф; a_b@x-y.example
        ann%40example.com; 79161234567@example.com; a@example.xn--p1ai""",
    "[card]": """
        4111111111111111; 4111 1111 1111 1111; 5500-0000-0000-0004; 3782 822463 10005
        378282246310005; 3782 8224 6310 005; 2200 0000 0000 0004; 6011.0009.9013.9424
        4111\u00a01111\u00a01111\u00a01111; 6205 5000 0000 0000 004; 30569309025904""",
    "[iban]": """
        DE89370400440532013000; DE89 3704 0044 0532 0130 00; gb82 west 1234 5698 7654 32
        FR14 2004 1010 0505 0001 3M02 606; NO9386011117947; BE68-5390-0754-7034""",
    "[phone]": """
        +1 415 555 0132; +14155550132; +1 (415) 555-0132; (415) 555-0132; (212)5550132
        415-555-0132; 415.555.0132; 1-800-555-0199; 415 555 0132; 415\u2011555\u20110132
        +44 20 7946 0958; +44 (0)20 7946 0958; (+44) 7700 900123; 0044 20 7946 0958
        020 7946 0958; 07700 900123; 07700900123; (020) 7946 0958; +33 6 12 34 56 78
        06 12 34 56 78; 06.12.34.56.78; 0612345678; +49 30 123456-0; 030/1234567; 0151 12345678
        0171-1234567; 612 345 678; 612 34 56 78; 347 1234567; 044 668 18 00; +47 22 12 34 56
        +7 (916) 123-45-67; +79161234567; 8 916 123 45 67; 8(916)1234567; 89161234567
        8-800-555-35-35; (495) 123-45-67; 916 123-45-67; 8 (4852) 12-34-56; 123-45-67
        8 916 1234567; +375 29 123-45-67; +86 138 0013 8000; +91 98765 43210""",
}
HARMLESS = """
    2024-03-15; 15.03.2024; 01.02.2024 10:30; 03/04/2024 12 items; 01-02-2024 15; 05.06.24 10:15
    2024-03-15T10:30:00+03:00; 2024-03-15 10:30:00 +0300; 01.02.2024-05.02.2024; 09:00-18:00
    2019-2024; $1,299.99; 1 299,00 €; 12 500 000 руб.; 612 345 678 ₽; 1 050 000 000; +25 000 000 €
    3@4.99; 4.5/5; 10/10; 5 4 3 5 4 5 3 4 5 5; order 1234567890; #100234567; order 0612345678
    заказ № 89161234567; 112-1234567-1234567; ORD-2024-001234; ORD-415-555-0132; 0001234567
    1234 5678 9012 3456; 4111 1111 1111 1112; 123456789012345678; 1700000000; 192.168.100.200
    v10.2.3; 02134-1234; ISBN 978-3-16-148410-0; 1Z999AA10123456784; DE00370400440532013000
    55.755826, 37.617300; 0.4111111111111111; @support; call on 01.02.2024; phone 1 299 000 руб
    180-90-75 cm; 500 600 700; 1200 x 600 x 750; 0830-0930; 2024-03-15 10:30:00.123456
    $1234567.89"""


def items(table):
    return [item for line in table.strip().splitlines() for item in line.strip().split("; ")]


@pytest.mark.parametrize("marker", PRIVATE)
@pytest.mark.parametrize(
    "sentence", ["{}", "Use {}.", "Вот: {}, жду", "('{}')", "请联系{}谢谢", "{} 15.03.2024, 4/5"]
)
def test_masks_the_value_and_nothing_around_it(marker, sentence):
    results = {value: redact(sentence.format(value)) for value in items(PRIVATE[marker])}
    assert results == dict.fromkeys(results, sentence.format(marker))


@pytest.mark.parametrize("value", items(HARMLESS))
def test_leaves_other_numbers_alone(value):
    assert redact(f"It was {value} then") == f"It was {value} then"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("call me at 4155550132", "call me at [phone]"),
        ("4155550132", "[phone]"),
        ("02079460958", "[phone]"),
        ("lot 4155550132", "lot [phone]"),
        ("call Jo on 2125550147", "call Jo on [phone]"),
        ("contact #2125550147", "contact #[phone]"),
        ("contact #5550147", "contact #[phone]"),
        ("Jo, #2125550147", "Jo, #[phone]"),
        ("тел. №5550147", "тел. №[phone]"),
        ("№ 89161234567", "№ [phone]"),
        ("order #2125550147", "order #2125550147"),
        ("paid 1 250 000 in all", "paid 1 250 000 in all"),
        ("about 1.250.500 people", "about 1.250.500 people"),
        ("some 12 345 000 visits", "some 12 345 000 visits"),
        ("it cost me 612 345 678", "it cost me 612 345 678"),
        ("paid, ring 1 250 000", "paid, ring [phone]"),
        ("1 212 555 0147", "[phone]"),
        ("Ph: 0491570006", "Ph: [phone]"),
        ("TEL0491570006", "TEL[phone]"),
        ("Jo2125550147,2 days ago", "Jo[phone],2 days ago"),
        ("wa.me/447700900123", "wa.me/[phone]"),
        ("call me on 500 600 700", "call me on [phone]"),
        ("500 600 700", "500 600 700"),
        (" 5550171 ", "[phone]"),
        ("555017", "555017"),
        ("Visa4111111111111111", "Visa[card]"),
        ("VISA4111 1111 1111 1111exp", "VISA[card]exp"),
        ("4111 - 1111 - 1111 - 1111", "[card]"),
        ("Tel.: 555-0132", "Tel.: [phone]"),
        ("мой номер 9161234567", "мой номер [phone]"),
        ("для заказа 8 800 555-35-35", "для заказа [phone]"),
        ("+44 20 7946 0958 5 stars", "[phone] 5 stars"),
        ("89161234567,89167654321", "[phone],[phone]"),
        ("06 12 34 56 78 06 12 34 56 79", "[phone] [phone]"),
        ("212-555-0147 $50 refund", "[phone] $50 refund"),
        ("call 2125550147 EUR 20 is owed", "call [phone] EUR 20 is owed"),
        ("on 07700\r\n900123 please", "on [phone] please"),
        ("0491\u200b570\u200b006", "[phone]"),
        ("212\t555\t0147", "[phone]"),
        ("ann\uff20example.com", "[email]"),
        ("415-555-0132x12", "[phone]x12"),
        ("a@example.com/b@example.org", "[email]/[email]"),
        ("4111 1111 1111 1111 123 12/29", "[card] [phone]"),
        ("in 2024 4111 1111 1111 1111", "in 2024 [card]"),
        ("BE68 5390 0754 7034 from me", "[iban] from me"),
    ],
)
def test_reads_the_surroundings(text, masked):
    assert redact(text) == masked


@pytest.mark.parametrize("unit", ["a", "a.", "a@", "1", "+2(", "DE11 ", "tel ", " "])
def test_long_near_misses_come_back_whole(unit):
    text = "@ 1 " + unit * (20_000 // len(unit))
    assert redact(text) == text


@given(st.text(st.characters(exclude_categories=["Nd"], exclude_characters="@\uff20")))
def test_text_with_no_digit_or_at_sign_is_unchanged(text):
    assert redact(text) == text


@pytest.mark.parametrize("name", ["uci_sentiment.csv", "banking77_train.csv"])
def test_public_reviews_and_tickets_are_unchanged(shared, name):
    with (shared / "data" / name).open(encoding="utf-8", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    assert len(texts) > 1000
    assert [text for text in texts if redact(text) != text] == []


def test_cells_of_any_type_are_masked():
    cell = {"card": 4111111111111111.0, "to": ["a@example.com", 89161234567]}
    assert redact_value(cell) == {"card": "[card]", "to": ["[email]", "[phone]"]}
    harmless = [None, True, 12, 1.5, float("inf"), "fine"]
    assert redact_value(harmless) == harmless


@pytest.mark.parametrize(
    "cell", [5550171, 5550171.0, np.int64(5550171), Decimal("5550171.00"), b"5550171"]
)
def test_a_cell_that_is_only_a_number_is_masked(cell):
    assert redact_value(cell) == "[phone]"


def test_bytes_sets_and_arrays_are_masked():
    cells = ["to a@example.com".encode("utf-16-le"), {"a@example.com"}, np.array(["a@example.com"])]
    assert redact_value(cells) == ["to [email]", ["[email]"], ["[email]"]]


def test_few_numbers_of_twenty_countries_are_missed():
    numbers = list(cases(each=5))
    missed = [n for _, _, text, n in numbers if is_missed(redact(text.format(n)), text)]
    assert len(missed) <= 0.02 * len(numbers), missed
