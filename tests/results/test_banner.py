import openpyxl
import pandas as pd
import pytest

from tests.results.conftest import answered, check, reviews, truthful
from toolkit import Codebook


def banner(found, tmp_path):
    """The banner's rows by their labels. A row of letters is filed under the label above it."""
    sheet = openpyxl.load_workbook(found.to_excel(tmp_path / "tables.xlsx"))["banner"]
    _, titles, names, letters, *body = sheet.values
    rows, label = {"titles": titles[1:], "names": names[1:], "letters": letters[1:]}, None
    for first, *cells in body:
        if first or any(cells):
            label = first or f"{label} letters"
            rows.setdefault(label, tuple(cells))
    return rows


@pytest.fixture
def survey():
    """Price is raised by 60% in the north, by 20% in the south, and by half of a few others."""
    north = ["price fees"] * 30 + ["price"] * 30 + ["staff"] * 40
    south = ["price"] * 20 + ["fees"] * 10 + ["staff"] * 70
    texts = [*north, *south, *["price", "staff"] * 8]
    shops = ["north"] * 100 + ["south"] * 100 + ["west"] * 12 + ["zoo"] * 4
    table = pd.DataFrame({"text": texts, "shop": shops, "sex": ["f", "m"] * 108})
    table["wt"], table["rating"] = [1, 3] * 108, [2, 3] * 50 + [4, 5] * 58
    book = Codebook(["price", "fees", "staff"]).edit("price", net="Money").edit("fees", net="Money")
    preset = book.preset(several=True)
    return answered(table, lambda text: {"codes": text.split()}, preset, passthrough=list(table))


def test_segments_stand_side_by_side_with_nets_and_letters(survey, tmp_path):
    rows = banner(survey.findings(["shop", "sex"]), tmp_path)
    assert rows["titles"] == (None, "Shop", None, None, None, "Sex", None)
    assert rows["names"] == ("All", "north", "south", "west", "zoo", "f", "m")
    assert rows["letters"] == (None, *"ABCDEF")
    assert rows["Base"] == (216, 100, 100, 12, 4, 108, 108)
    assert rows["price"][1:5] == pytest.approx((0.6, 0.2, 0.5, "–"))
    assert rows["Money (net)"][1:3] == pytest.approx((0.6, 0.3))
    assert rows["price letters"] == (None, "B", *[None] * 5)
    assert rows["staff letters"] == (None, None, "A", *[None] * 4)
    codes = [label for label in rows if label in ("Money (net)", "price", "fees", "staff")]
    assert codes == ["staff", "Money (net)", "price", "fees"]


def test_weights_give_three_bases_and_a_score_gives_averages(survey, tmp_path):
    rows = banner(survey.findings("shop", weight="wt", score="rating"), tmp_path)
    bases = [rows[f"{kind} base"][1] for kind in ("Unweighted", "Weighted", "Effective")]
    assert bases == pytest.approx([100, 200, 80])
    assert rows["Average"][1:3] == pytest.approx((2.75, 4.75))
    assert rows["Average letters"][1:3] == (None, "A")


def test_corrected_figures_are_those_of_shares_even_if_segments_are_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr("toolkit.reporting.banner.MOST_SEGMENTS", 2)
    result = answered(reviews().assign(shop=["a"] * 90 + ["b"] * 40 + ["c"] * 70))
    check(result.review("mood", size=60))
    rows, shares = banner(result.findings("shop"), tmp_path), result.shares("mood", "shop")["share"]
    assert rows["names"] == ("All", "a", "c")
    assert rows["mixed"][1:] == pytest.approx((shares["a", "mixed"], shares["c", "mixed"]))
    assert "Shop: only the 2 largest of 3 are shown. Its own sheet has them all." in rows


def test_periods_follow_the_segments(tmp_path):
    table = reviews().assign(day=["2026-01-05", "2026-02-05"] * 100)
    result = answered(table, truthful, passthrough=["shop", "day"])
    rows = banner(result.findings("shop", over="day:month"), tmp_path)
    assert rows["names"] == ("All", "north", "south", "January 2026", "February 2026")
