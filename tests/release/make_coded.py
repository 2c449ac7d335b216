"""How stored-0.2.0.zip was made: `python -m tests.release.make_coded`, with Rowsight 0.2.0.

It holds all that stored-0.1.0.zip does, as 0.2.0 writes it, and the formats that 0.2.0 added.
"""

import json
import time

import openpyxl
import pandas as pd

import toolkit
from tests.release import coded, examples, make


def answer(request):
    """The model never sees a row's second theme, and takes `staff` for `price` on even rows."""
    schema = request.body["response_format"]["json_schema"]["schema"]
    (field, *_) = schema["properties"]
    if field == "answers":
        moods = [(row["id"], row["row"]["text"].split()[0]) for row in request.data]
        return {"answers": [{"id": id, "answer": {"mood": mood}} for id, mood in moods]}
    if field == "mood" and " pack " in request.data["text"]:
        return {"mood": request.data["text"].split()[0]}
    if field not in coded.LAYOUTS or "That was" not in json.dumps(request.data):
        return make.answer(request)
    text = request.data["text"]
    code = coded.true_value("code", text)
    quote = coded.SENTENCES[code]
    code = "price" if code == "staff" and text[-2] in "02468" else code
    mentions = [{"code": code, "tone": "negative", "quote": quote}]
    return {field: {"code": code, "codes": [code], "mentions": mentions}[field]}


def check(result, field):
    """Draw 40 rows, check 36 of them, and correct one row that was not drawn."""
    review = result.review(field, size=40, seed=1)
    for number in range(35):
        review.record(number, coded.true_value(field, review.item(number).cells["text"]))
    review.record(35, "can't tell")
    drawn = [review.item(number).row_number for number in range(40)]
    picked = next(number for number in range(2, 62) if number not in drawn)
    other = {"code": "other", "codes": [], "mentions": []}[field]
    result.correct(field, {picked: other})
    return {
        "drawn": drawn,
        "final": examples.plain(result.final),
        "accuracy": result.evaluate(field).accuracy,
    }


def export(result):
    """Write each export, and leave an edit in a workbook and in a CSV that is not yet imported."""
    result.to_json("exports/code.json")
    result.add_to("code.csv", "exports/copy.csv")
    result.findings(["shop"]).to_html("exports/brief.html")
    result.to_excel("exports/unedited.xlsx", indicators=True)
    unchecked = result.numbered().query("`code.checked`.isna() and `code.review`.isna()")
    first, second = unchecked["row_number"].tolist()[:2]
    workbook = openpyxl.load_workbook(result.to_excel("exports/edited.xlsx"))
    sheet = workbook["results"]
    sheet.cell(first, [cell.value for cell in sheet[1]].index("code") + 1, "other")
    workbook.save("exports/edited.xlsx")
    rows = pd.read_csv(result.to_csv("exports/edited.csv"), dtype=str, encoding="utf-8-sig")
    rows.loc[rows["row_number"] == str(second), "code"] = "other"
    rows.to_csv("exports/edited.csv", index=False, encoding="utf-8-sig")
    return {"edited.xlsx": first, "edited.csv": second}


def choose_in_the_workbench():
    bench = toolkit.workbench("codes.csv")
    while bench.table is None:
        time.sleep(0.1)
    choices = bench.choices()
    choices["columns"] |= {"send": ["text"], "keep": ["shop", "text"]}
    choices["question"]["way"] = "book"
    choices["question"]["codes"] |= {"several": True, "codes": [vars(c) for c in coded.book()]}
    choices["model"] |= {"place": "endpoint", "address": examples.ADDRESS, "name": "example"}
    choices["model"] |= {"price_in": "1", "price_out": "2"}
    for name in ("columns", "question", "model"):
        getattr(bench, name).restore(choices[name])
    bench.model.calls.value = "8"
    assert bench.analysis.preset == coded.analysis("codes").preset


def store_everything(provider):
    provider.script = answer
    for field in coded.LAYOUTS:
        coded.table(subject=f"{field} visit").to_csv(f"{field}.csv", index=False)
    results = {name: coded.run(name) for name in coded.RUNS} | {"matched": coded.match()}
    found = coded.discover()
    for name, book in {"own": coded.book(), "found": found}.items():
        book.save(f"books/{name}.xlsx")
        book.save(f"books/{name}.csv")
    coded.analysis("mentions").save("mentions.json")
    coded.RUNS["packed"]()[0].save("packed.json")
    expected = {
        "coded": {name: make.described(result) for name, result in results.items()},
        "checks": {field: check(results[field], field) for field in coded.LAYOUTS},
        "books": {"own": coded.described(coded.book()), "found": coded.described(found)},
        "edits": export(results["code"]),
    }
    choose_in_the_workbench()
    return expected | make.store_everything(provider)


if __name__ == "__main__":
    make.main("0.2.0", store_everything)
