"""What an import of an edited export says."""

import pandas as pd
import pytest

import toolkit
from tests.results.test_importing import edited


@pytest.fixture
def coded(provider):
    said = [{"code": code, "tone": "negative"} for code in ("late", "rude")]
    provider.script = lambda request: {"mentions": said}
    preset = toolkit.Codebook(["late", "rude", "price"]).preset(several=True, tone=True)
    table = pd.DataFrame({"text": ["Slow post", "Curt staff", "Never came"]})
    return toolkit.Analysis(preset, "text", model=provider.model("mock")).run(table)


def test_every_bad_cell_is_named_and_nothing_is_imported(coded, tmp_path):
    edits = {(1, "mentions"): "lat", (2, "mentions"): "price", (3, "mentions.code=late"): "x"}
    path = edited(coded.to_excel(tmp_path / "out.xlsx", indicators=True), edits)
    with pytest.raises(toolkit.ToolkitError, match=r"(?s)2 cells need.*'lat'.*0 or 1, not 'x'"):
        coded.import_checks(path)
    assert coded.final.equals(coded.frame)


def test_only_what_changed_in_a_list_is_named(coded, tmp_path):
    edits = {(2, "mentions"): "late (negative); price (positive)"}
    changes = coded.import_checks(edited(coded.to_excel(tmp_path / "out.xlsx"), edits))
    said = "Row 2, mentions: added 'price (positive)'; removed 'rude (negative)'."
    assert str(changes).splitlines()[1:] == [said]
