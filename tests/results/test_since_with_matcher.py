"""`since=` with the matcher: only a change in the rows is a change."""

import pandas as pd
import pytest

import toolkit
from toolkit import Codebook, ToolkitError
from toolkit.results import run_of
from toolkit.results.recoding import coded_alike

PARCEL, QUEUE, STAFF = "The parcel came late", "The queue was long", "The staff were rude"
BOOK = {"delivery": "Late parcels", "staff": "Employees", "code 7": ""}


def month(name, parcels=40, queues=40, staff=40):
    texts = [PARCEL] * parcels + [QUEUE] * queues + [STAFF] * staff
    first = {"June": 100, "July": 101}[name]
    orders = [f"{text}, order {first + number % 10 * 2}." for number, text in enumerate(texts)]
    return pd.DataFrame({"text": [*orders, "n/a", None]})


def run(table, book=BOOK, keep="text"):
    preset = Codebook(book).preset(several=True)
    return toolkit.Analysis(preset, "text", keep, model="local:match").run(table)


def changes(result, since):
    found = result.findings(since=since).frame
    return set(found.loc[found["kind"] == "change", "value"])


def teach_queues(result):
    numbers = result.numbered().query("text.str.contains('queue', na=False)")["row_number"]
    result.correct("codes", {number: ["code 7"] for number in numbers[:3]})


def test_what_only_one_side_was_taught_is_no_change():
    june = run(month("June"))
    teach_queues(run(month("July")))
    july = run(month("July"))
    assert july.frame["codes"][50] == ["code 7"] != june.frame["codes"][50]
    assert changes(july, june) == changes(june, july) == set()


def test_an_edited_definition_is_no_change():
    june = run(month("June"))
    july = run(month("July"), BOOK | {"code 7": "A long queue"})
    assert july.frame["codes"][50] != june.frame["codes"][50]
    assert changes(july, june.run_id) == set()


def test_a_real_change_is_found():
    assert "delivery" in changes(run(month("July", 90, 15, 15)), run(month("June")))


def test_the_later_run_keeps_its_answers_and_the_earlier_its_statuses():
    june, july = run(month("June")), run(month("July"))
    now, before = coded_alike(run_of(july), run_of(june))
    pd.testing.assert_frame_equal(now.frame, july.frame)
    assert before.counts == june.counts


def test_the_earlier_text_is_read_from_its_file_until_that_is_gone(tmp_path):
    file = tmp_path / "june.csv"
    month("June").to_csv(file, index=False)
    june, july = run(file, keep=None).run_id, run(month("July"), keep=None)
    assert changes(july, june) == set()
    file.unlink()
    with pytest.raises(ToolkitError, match="did not keep its text"):
        july.findings(since=june)
