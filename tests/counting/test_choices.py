import pytest

from toolkit.counting import shares


def bases(answers, cells, by="channel"):
    found = shares(answers(bad=[True] * len(cells), channel=cells), "bad", by)
    return found.xs(True, level="bad")["count"].to_dict()


@pytest.mark.parametrize(
    "cells",
    [
        ["App, Phone", "App", "Phone,Web", "Web", "Phone", None],
        ["App;Phone", "App", "Phone; Web;", "Web", "Phone", None],
        [["App", "Phone"], ["App"], ["Phone", "Web"], ["Web"], ["Phone"], []],
        ["['App', 'Phone']", "['App']", '["Phone", "Web"]', "Web", "Phone", "[]"],
    ],
)
def test_each_choice_is_a_segment(answers, cells):
    assert bases(answers, cells) == {"App": 2, "Phone": 3, "Web": 2, "(blank)": 1}


def test_a_choice_may_hold_a_comma(answers):
    social, friends = "Social (Facebook, X)", "Friends, family"
    cells = [social, friends, "TV", f"{social}, {friends}", f"{friends}, TV"]
    assert bases(answers, cells) == {friends: 3, social: 2, "TV": 2}


@pytest.mark.parametrize(
    "cells",
    [
        ["Portland, OR", "Portland, ME", "Salem, OR", "Boston"],
        ["Yes", "Yes, often", "No", "No, never", "Yes, once"],
        ["Smith, Jane", "Smith, John", "Jones, Jane"],
        ["$1,000 to $4,999", "$5,000 to $9,999", "Under $1,000"],
        ["3,5", "3", "5", "4,5", "4"],
        ["[redacted]", "[n/a]", "north"],
    ],
)
def test_other_cells_with_commas_stay_whole(answers, cells):
    assert list(bases(answers, cells).values()) == [1] * len(cells)


def test_filters_take_a_choice_or_a_whole_cell_and_each_keeps_cells_whole(answers):
    cells = ["App, Phone", "App", "Phone"]
    table = answers(bad=[True] * 3, channel=cells)
    assert table.rows({"channel": "app"}).tolist() == [0, 1]
    assert table.rows({"channel": "App, Phone"}).tolist() == [0]
    assert bases(answers, cells, "channel:each") == dict.fromkeys(cells, 1)


def test_a_choice_that_nobody_ticks_alone_is_still_a_choice(answers):
    used = ["App", "App, Phone", "Phone", "Web, App"]
    assert answers(code=["late"] * 4, used=used).cut("used").labels[:-1] == ["App", "Phone", "Web"]
