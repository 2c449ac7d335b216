"""How the matcher and discovery do when the same texts come as e-mails, as HTML, or with masks.

The last table mixes languages. Every figure comes from a whole run of the matcher, with no checks.
"""

import html
import os
import random
import sys
import tempfile
import warnings

import numpy as np
import pandas as pd

import toolkit
from benchmarks.harness import heading, line, public_data

ROWS = 400
GREETINGS = ["Hello,", "Hi team,", "Dear Customer Service,", "Good morning,", "Dear Sir or Madam,"]
FAREWELLS = ["Kind regards,", "Thanks,", "Best wishes,", "Sincerely,", "Cheers"]
JOBS = ["Accounts Payable", "Travel Manager", "Head of Payments", "Currency Trader"]
FOOTERS = [
    "Sent from my iPhone",
    "This email and any attachments are confidential. If it reached you by mistake, delete it.",
    "Example Ltd accepts all major cards. Ask us about transfers abroad.",
]


def as_email(text: str, other: str, draw: random.Random) -> str:
    earlier = draw.choice(
        [
            f"On {draw.randint(1, 28)} May at 10:15, Bank <help@example.org> wrote:\n> {other}",
            f"From: Bank <help@example.org>\nSent: Monday\nSubject: Your question\n\n{other}",
        ]
    )
    signature = f"{draw.choice(FAREWELLS)}\nA. Customer\n{draw.choice(JOBS)}, Example Ltd"
    return "\n\n".join([draw.choice(GREETINGS), text, signature, draw.choice(FOOTERS), earlier])


def as_email_on_one_line(text: str, other: str, draw: random.Random) -> str:
    header = f"On {draw.randint(1, 28)} May at 10:15, Bank wrote:"
    ended = text.strip() if text.strip()[-1] in ".?!" else f"{text.strip()}."
    return f"{draw.choice(GREETINGS)} {ended} Kind regards, A. Customer {header} > {other}"


def in_a_form(text: str, other: str, draw: random.Random) -> str:
    return (
        f"New enquiry about a card or payment.\nTicket {draw.randint(1000, 9999)}\n{text}\n"
        "Never share your PIN. We will answer within two working days."
    )


def as_html(text: str, other: str, draw: random.Random) -> str:
    style = f"color: rgb({draw.randint(0, 99)}, 47, 51); font-family: Arial, sans-serif"
    first, _, rest = html.escape(text).partition(" ")
    return f'<div class="comment"><p><span style="{style}">{first}</span>&nbsp;{rest}</p><br></div>'


def with_masks(text: str, other: str, draw: random.Random) -> str:
    words = text.split()
    for mask in draw.sample(["XXXX XXXX XXXX", "XX/XX/XXXX", "XXXX", "[phone]", "[card]"], 3):
        words.insert(draw.randint(0, len(words)), mask)
    return " ".join(words)


def read(name: str) -> pd.DataFrame:
    return pd.read_csv(public_data(name), encoding="utf-8", keep_default_na=False)


def code(table: pd.DataFrame, preset: toolkit.Preset) -> pd.DataFrame:
    return toolkit.Analysis(preset, "text", model="local:match").start(table).result().frame


def wrappings() -> None:
    questions = read("banking77_train.csv")
    intents = np.random.default_rng(100).choice(sorted(set(questions["label"])), 10, replace=False)
    bare = questions[questions["label"].isin(intents)].sample(ROWS, random_state=0)
    preset = toolkit.Codebook(sorted(intents)).preset()
    heading("ten Banking77 intents", "right", "largest theme found")
    for wrap in (None, as_email, as_email_on_one_line, in_a_form, as_html, with_masks):
        draw, texts = random.Random(0), list(bare["text"])
        if wrap:
            texts = [wrap(text, draw.choice(texts), draw) for text in texts]
        table = pd.DataFrame({"text": texts})
        right = np.mean(code(table, preset)["code"].to_numpy() == bare["label"].to_numpy())
        largest, *_ = toolkit.discover(table, "text", model="local:match").names or ["(none)"]
        line(wrap.__name__.replace("_", " ") if wrap else "bare", f"{right:.1%}", largest)


def micro_f1(table: pd.DataFrame, book: toolkit.Codebook, scored: slice) -> str:
    found = list(code(table, book.preset(several=True, other=False))["codes"])[scored]
    gold = [{name for name in book.names if f"{name} (" in cell} for cell in table["gold"]][scored]
    hits = sum(len(right & set(codes)) for right, codes in zip(gold, found, strict=True))
    return f"{2 * hits / (sum(map(len, gold)) + sum(map(len, found))):.2f}"


def languages() -> None:
    sentences = read("coded/hotels_languages.csv")
    book = toolkit.Codebook.read(public_data("coded/hotels_codes.csv"))
    by_language = {name: rows.head(ROWS) for name, rows in sentences.groupby("language")}
    english, fifth = by_language.pop("en"), ROWS // 5
    heading("a fifth of the hotel sentences in", "their F1", "in a table of that language")
    for name, rows in by_language.items():
        mixed = pd.concat([rows.head(fifth), english.iloc[fifth:]], ignore_index=True)
        line(name, micro_f1(mixed, book, slice(fifth)), micro_f1(rows, book, slice(fifth)))
    rest = slice(fifth, None)
    line("(the English rows)", micro_f1(mixed, book, rest), micro_f1(english, book, rest))


if __name__ == "__main__":
    warnings.simplefilter("ignore", toolkit.ToolkitWarning)
    parts = {part.__name__: part for part in (wrappings, languages)}
    with tempfile.TemporaryDirectory() as os.environ["ROWSIGHT_HOME"]:
        for name in sys.argv[1:] or parts:
            parts[name]()
