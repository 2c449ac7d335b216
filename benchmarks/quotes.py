"""How often a quote that the brief picks from kept text has its section's theme and tone.

People coded single sentences. We join those at random into longer reviews, give the brief only each
review's codes, and look up the sentences that it quotes.
"""

import re

import numpy as np
import pandas as pd

from benchmarks.harness import heading, line, public_data
from toolkit import Codebook
from toolkit.counting import Answers, Scope, Search
from toolkit.reporting import Background, Findings
from toolkit.reporting.brief import Quotes

SENTENCES_IN_A_REVIEW, SHUFFLES = 4, 3
Gold = dict[str, set[tuple[str, str]]]


def gold_of(table: pd.DataFrame) -> Gold:
    """The codes and tones of each row that is one sentence."""
    return {
        " ".join(text.split()): {
            (code.strip(), tone) for code, tone in re.findall(r"([^;(]+) \((\w+)\)", codes)
        }
        for text, codes in table[["text", "gold"]].fillna("").itertuples(index=False)
        if not re.search(r"[.!?\n]\s*\w", text.strip())
    }


def verdicts(gold: Gold, book: Codebook, seed: int) -> list[tuple[bool, bool]]:
    """For each quote: whether it has its section's theme, and whether it has the tone too."""
    sentences = np.random.default_rng(seed).permutation(list(gold))
    reviews = np.array_split(sentences, len(sentences) // SENTENCES_IN_A_REVIEW)
    codes = [sorted(set().union(*(gold[text] for text in review))) for review in reviews]
    mentions = [[{"code": code, "tone": tone} for code, tone in some] for some in codes]
    frame = pd.DataFrame({"text": [*map("\n".join, reviews)], "mentions": mentions})
    fields = book.preset(several=True, tone=True).schema.columns
    answers = Answers(frame.assign(status="done"), fields, np.arange(len(frame)))
    brief = Findings(Search(answers, Scope()), Background(texts=["text"])).brief
    found = []
    for section in brief.sections:
        for block in (block for block in section.blocks if isinstance(block, Quotes)):
            for quote in block.quotes:
                own = set().union(
                    *(gold[text] for text in reviews[quote.row] if quote.text in text)
                )
                tones = {tone for code, tone in own if code == section.topic}
                found.append((bool(tones), bool(tones & {block.tone, "mixed"})))
    return found


def report(name: str, table: pd.DataFrame, codes: str) -> None:
    gold, book = gold_of(table), Codebook.read(public_data(f"coded/{codes}_codes.csv"))
    found = [each for seed in range(SHUFFLES) for each in verdicts(gold, book, seed)]
    theme, both = np.mean(found, axis=0)
    line(name, len(gold) // SENTENCES_IN_A_REVIEW, len(found), f"{theme:.0%}", f"{both:.0%}")


if __name__ == "__main__":
    heading("sentences", "reviews", "quotes", "right theme", "and right tone")
    report("apps", pd.read_csv(public_data("coded/apps.csv"), encoding="utf-8"), "apps")
    hotels = pd.read_csv(public_data("coded/hotels_languages.csv"), encoding="utf-8")
    for language, table in hotels.groupby("language"):
        report(f"hotels, {language}", table, "hotels")
