"""Choices are saved as they are made, and restored."""

import json
from pathlib import Path

import pytest

import toolkit
from tests.ui.panel import enter, only_where, sees, words
from toolkit.models import Meter

pytestmark = pytest.mark.usefixtures("project")


def test_choices_of_format_1_are_restored_and_others_left_alone(project):
    folder = toolkit.files.home() / "workbench"
    folder.mkdir(parents=True)
    saved = Path(__file__).with_name("choices_format_1.json").read_text(encoding="utf-8")
    (folder / "ours.json").write_text(saved.replace("PROJECT", json.dumps(str(project))[1:-1]))
    others = {"damaged": saved[:99], "later": '{"format": 2}', "elsewhere": saved}
    for name, text in others.items():
        (folder / f"{name}.json").write_text(text)
    bench = toolkit.workbench()
    assert words(bench.offer).count("reviews.xlsx") == 1
    bench.offer.act("restore", 0)
    sees(bench.data, "distinct")
    preset = toolkit.Codebook({"late": "Slow parcels", "rude": ""}).preset(several=True)
    model = toolkit.Model("mock", "http://localhost:1/v1", timeout=9, prices=(1, 2))
    settings = {"model": model, "redact": "text", "pack": toolkit.Packing(agreement=0.9)}
    assert bench.analysis == toolkit.Analysis(preset, "text", ["store", "text"], **settings)
    assert bench.run.order.options == {"sample": 20}
    assert Meter(model, bench.run.budget.for_model(model)).max_usd == 1.5
    bench.question.way.act("choose", "preset")
    assert "Half done" in words(bench.question)
    assert {name: (folder / f"{name}.json").read_text() for name in others} == others


@pytest.mark.parametrize("added", ["", "\ngood,south,b,1"], ids=["as it was", "grown"])
def test_a_restored_report_says_if_its_file_has_changed(shops, project, added):
    only_where(shops.report, "shop", "north")
    with (project / "shops.csv").open("a") as file:
        file.write(added)
    bench = toolkit.ui.Workbench()
    bench.offer.act("restore", 0)
    sees(bench.data, "distinct")
    enter(bench, "Report")
    sees(bench.report, "50% 1")
    assert ("made with earlier choices" in words(bench)) == bool(added)


def test_looking_at_files_pushes_out_no_saved_question(monkeypatch):
    monkeypatch.setattr("toolkit.ui.saving._MOST_SAVED", 2)
    bench = toolkit.ui.Workbench()
    bench.question.way.act("choose", "preset")
    bench.question.form.act("edit", "prompt", "Half done")
    for _ in range(3):
        toolkit.ui.Workbench().data.load("data/reviews.xlsx")
    later = toolkit.ui.Workbench()
    later.offer.act("restore", 0)
    assert later.question.preset.prompt == "Half done"
