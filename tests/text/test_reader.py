"""What is left of a cell when markup, e-mail parts, masks and templates are taken away."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.text.reader import CELL_BREAK, Reader

BODY = "My card has not arrived."
REPLY = "We have sent your refund.\nIt takes five days.\nSorry for the wait."
QUOTED = "\n".join(f"> {line}" for line in REPLY.splitlines())
HEADERS = "From: Shop <help@example.org>\nSent: Monday\nTo: Kim\nSubject: Refund"
OTHERS = [
    f"{start} {thing} {end}."
    for start in ("The", "My", "Our", "That")
    for thing in ("parcel", "bill", "driver", "shop", "refund")
    for end in ("was late", "is fine", "annoyed me")
]


def read(cell, table=()):
    return Reader([*table, cell]).text(cell)


@pytest.mark.parametrize(
    "cell",
    [
        f"Hello,\n\n{BODY}\n\nKind regards,\nKim Lee\nHead of Billing | Example Ltd",
        f"Dear Mr. Lee,\r\n\r\n{BODY}\r\n\r\nThanks,\r\nKim\r\n\r\nSent from my iPhone",
        f"Hi support team - {BODY} Best regards, Kim Lee, Billing",
        f"Sehr geehrte Damen und Herren,\n{BODY}\nMit freundlichen Grüßen\nKim",
        f"{BODY}\nCheers\nKim",
        f"{BODY}\n-- \nkim, billing",
        f"{BODY}\nMany thanks\n\nkim lee, billing\n> We have sent your refund.",
        f"{BODY}\n\nKim Lee\nBilling | Example Ltd\nwww.example.org",
        f"&lt;p&gt;{BODY}&lt;/p&gt;",
        f"<html><head><title>Ticket</title><body>{BODY}",
        f"{BODY}\n\nThis e-mail and its files are confidential. If you are not\nKim, delete it.",
        f"{BODY}\n\nOn Monday, Shop wrote:\n{QUOTED}",
        f"On Monday, Shop wrote:\n{QUOTED}\n\n{BODY}",
        f"{BODY}\n\n{HEADERS}\n\n{REPLY}",
        f"{BODY}\n-----Original Message-----\n{REPLY}",
        f"{BODY} On 3 May 2024 at 10:15, Shop wrote: > We have sent your refund.",
        f"{BODY}\nIl giorno 3 mag 2024 alle 10:15 Shop ha scritto:\n{REPLY}",
        f"FYI\n---------- Forwarded message ---------\n{HEADERS}\n\nHi,\n{BODY}\nThanks,\nKim",
        '<div style="color: rgb(1, 2, 3)">My <b>card</b>&nbsp;has not arrived.<br/></div>',
        f"<html><head><style>p {{color: red}}</style></head><body><!-- x --><p>{BODY}</p></body>",
        f'<p>Hi,</p><p>{BODY}</p><div class="gmail_quote"><div>Refund</div> sent</div>',
        f"<![if !supportLists]><p>{BODY}</p><![endif]>",
        "My XXXX XXXX card [card] has not XX/XX/XXXX arrived. [email] https://example.org/a",
        "My card ****1234 has <PERSON> not [REDACTED] arrived.",
    ],
)
def test_only_the_message_is_read(cell):
    assert read(cell) == BODY


@pytest.mark.parametrize(
    "cell",
    [
        "Hello",
        "Thanks, that fixed it.\nThe app is fast now.",
        "It broke.\nThanks, but no thanks.\nI want a refund.",
        "Faults:\n- slow\n- costly\n--\nand rude staff",
        "Faults:\n> slow\n> costly\n> rude",
        "Two things.\n\nBreakfast\ncold eggs\nno juice",
        "Nice room\nThank you\nonly the wifi was slow",
        "Good morning service was slow",
        "HELLO CARD NOT WORKING.",
        "Late again.\nFrom: Paris\nTo: Rome\nNo seat either.",
        "On Monday the bank wrote: no refund. That is wrong.",
        "With regards to the fee, it is too high.",
        "I <3 the XXL size, <no comment> on R&D, 2 < 3 > 1",
        "Sent from my account without my consent to a stranger.",
    ],
)
def test_ordinary_feedback_loses_nothing(cell):
    assert read(cell) == " ".join(cell.split())


def test_a_signature_hides_neither_a_postscript_nor_the_next_column():
    cell = f"{BODY}\nRegards,\nKim\nPS the app is slow.{CELL_BREAK}Rude staff"
    assert read(cell) == f"{BODY} PS the app is slow. Rude staff"


def test_the_wrapped_lines_of_an_e_mail_are_one_passage():
    line = "I ordered a replacement card three weeks ago and it has still not"
    (passage,) = Reader([]).passages(f"Hi,\n{line}\narrived.")
    assert (passage.text, passage.quote) == (f"{line} arrived.", f"{line}\narrived.")


@pytest.mark.parametrize(
    ("form", "share"),
    [
        ("Acme cares about quality. {}", 1),
        ("{} Ticket #{n} closed.", 1),
        ("Message: {}", 1),
        ("{} Acme makes fine things.", 0.6),
        ("Thank you for contacting Acme. {}", 0.1),
        (
            "{} Acme is a trading name of Example Ltd. It is regulated by the bank of the realm.",
            0.2,
        ),
    ],
)
def test_a_template_counts_for_nothing(form, share):
    count = round(share * len(OTHERS))
    table = [form.format(text, n=n) for n, text in enumerate(OTHERS[:count])] + OTHERS[count:]
    reader = Reader(table)
    assert [reader.text(row) for row in table] == OTHERS


@pytest.mark.parametrize(("share", "also_alone"), [(0.4, False), (0.7, True)])
def test_a_complaint_that_many_word_alike_is_no_template(share, also_alone):
    count, complaint = round(share * len(OTHERS)), "The app crashes every time I open it."
    table = [f"{complaint} {text}" for text in OTHERS[:count]] + OTHERS[count:]
    assert read(table[0], table + [complaint] * also_alone) == table[0]


def test_quotes_keep_the_rows_own_characters():
    passages = Reader([]).passages("<p>Fish &amp; chips were <b>not</b> hot, but XXXX helped</p>")
    assert [(passage.text, passage.quote) for passage in passages] == [
        ("Fish & chips were not hot", "Fish &amp; chips were <b>not</b> hot"),
        ("helped", "XXXX helped"),
    ]


PARTS = ["<p>", "</p>", "<br>", "&amp;", "&#", "<", "\n", "\r", "> ", " ", "Hi,", "late. ", "XXXX"]
PARTS += ["&lt;b&gt;", "Thanks"]
PARTS += ["Regards,", "On 1 May, Kim wrote:", HEADERS, "<style>", "é", " but ", CELL_BREAK]


@given(st.lists(st.sampled_from(PARTS), max_size=15).map("".join), st.booleans())
def test_every_row_has_a_passage_and_every_quote_is_where_it_says(row, split):
    passages = Reader([row]).passages(row, split=split)
    assert passages
    assert all(row[p.start :].startswith(p.quote) for p in passages)


@pytest.mark.parametrize(
    "clauses",
    [
        ("Das Brot war frisch", ", aber ", "der Kaffee war kalt"),
        ("El pan estaba rico", " pero ", "el café estaba frío"),
        ("Хлеб был свежий", ", но ", "кофе был холодный"),
        ("面包很新鲜", "，但是", "咖啡是凉的"),
        ("パンは美味しかったですが", "、", "コーヒーは冷めていました"),
    ],
)
def test_praise_and_complaint_are_cut_apart_in_other_languages(clauses):
    passages = Reader([]).passages("".join(clauses))
    assert [passage.quote for passage in passages] == [clauses[0], clauses[2]]


@pytest.mark.parametrize(
    "text", ["Cider, ale and shirts for women, men and boys", "Nunca mais volto", "Er was maar één"]
)
def test_a_word_that_means_but_in_another_language_cuts_nothing(text):
    assert [passage.text for passage in Reader([]).passages(text)] == [text]
