"""Which answers of a real survey are taken for non-answers. It prints each, to be read."""

from collections import Counter

import pandas as pd

from benchmarks.harness import heading, line, public_data
from toolkit.text.non_answers import is_non_answer

COLUMNS = {
    "city_survey.csv": ["q4_issues", "q13_ideas"],
    "coded/apps.csv": ["text"],
    "coded/hotels_languages.csv": ["text"],
}
SHORT = 5  # words

if __name__ == "__main__":
    heading("column", "answers", f"of up to {SHORT} words", "taken for non-answers")
    caught = Counter[str]()
    for name, columns in COLUMNS.items():
        table = pd.read_csv(public_data(name), keep_default_na=False, encoding="utf-8")
        for column in columns:
            texts = [text for text in table[column] if text.strip()]
            found = [*filter(is_non_answer, texts)]
            caught.update(found)
            short = sum(len(text.split()) <= SHORT for text in texts)
            line(f"{name}: {column}", f"{len(texts):,}", f"{short:,}", len(found))
    print(*(f"{count} x {text}" for text, count in caught.most_common()), sep="\n")
