"""The codebooks, checks and packs behind the stored examples, in the words of the 0.2.0 user docs.

Change nothing here that reaches a prompt: the stored answers belong to these very questions.
"""

import pandas as pd

import toolkit
from tests.release import examples

SENTENCES = {
    "delivery": "The parcel came a week late",
    "price": "It costs far too much",
    "staff": "The cashier was rude to me",
}
CODES = list(SENTENCES)
# How each of a codebook's three fields is asked for.
LAYOUTS = {
    "code": {},
    "codes": {"several": True},
    "mentions": {"several": True, "tone": True, "quotes": True},
}


def book():
    codes = toolkit.Codebook({"shipping": "Late or lost parcels", "price": "What things cost"})
    codes.add("staff", "How we were treated", examples=["Nobody said hello"], net="People")
    return codes.rename("shipping", "delivery")


def true_codes(number):
    """Every fourth row speaks of two things."""
    first, second = CODES[number % 3], CODES[(number + 1) % 3]
    return [first] if number % 4 else [first, second]


def table(count=60, subject="visit"):
    numbers = range(count)
    said = [". ".join(SENTENCES[code] for code in true_codes(n)) for n in numbers]
    return pd.DataFrame(
        {
            "shop": [("north", "south")[n % 2] for n in numbers],
            "text": [f"{text}. That was {subject} {n}." for n, text in enumerate(said)],
        }
    )


def true_value(field, text):
    codes = true_codes(int(text.rstrip(".").split()[-1]))
    mentions = [{"code": code, "tone": "negative"} for code in codes]
    return {"code": codes[0], "codes": codes, "mentions": mentions}[field]


def analysis(field, codebook=None, **settings):
    preset = (codebook or book()).preset(**LAYOUTS[field])
    settings = {"model": examples.model()} | settings
    return toolkit.Analysis(preset, ["text"], ["shop", "text"], **settings)


def cascade():
    settings = toolkit.Cascade(agreement=0.9, embeddings="ngrams")
    return examples.mood("Judge the visit.", cascade=settings)


# Each name gives an analysis and its table. The three layouts have rows of their own, so that the
# checks of one are not those of another.
RUNS = {
    "code": lambda: (analysis("code"), "code.csv"),
    "codes": lambda: (analysis("codes"), "codes.csv"),
    "mentions": lambda: (analysis("mentions"), "mentions.csv"),
    "packed": lambda: (examples.mood(pack=toolkit.Packing()), examples.table(600, "pack")),
    "cascade": lambda: (cascade(), examples.table(400, "cascade")),
}


def run(name):
    recipe, rows = RUNS[name]()
    return recipe.run(rows)


def match():
    return analysis("codes", model="local:match").run(table(40, "order"))


def discover():
    return toolkit.discover(table(45, "trip"), "text", model=examples.model())


def described(codebook):
    return [[c.name, c.definition, list(c.examples), c.net, c.size] for c in codebook]
