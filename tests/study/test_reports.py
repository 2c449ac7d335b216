"""A study's findings and exports, from Python, the command and the batch notebook."""

import pandas as pd
import pyreadstat
import pytest
from typer.testing import CliRunner

import toolkit
from tests.results.test_new_topics import BOOK, coded_by_words, month
from tests.study.conftest import survey
from toolkit import ToolkitError, ToolkitWarning
from toolkit.cli import app
from toolkit.task import Task


def repeated(table, times):
    """A larger wave that needs no more calls."""
    return pd.concat([table] * times, ignore_index=True)


@pytest.fixture
def tracked(study):
    """Three waves. In the last, half of the issues are crime, which was in none before."""
    for name, topics in {
        "Spring": ["roads"],
        "Summer": ["parks"],
        "Autumn": ["parks", "crime"],
    }.items():
        study.run(repeated(survey(name, 2, topics), 40), wave=name)
    return study


def rowsight(*arguments):
    return CliRunner().invoke(app, ["study", *map(str, arguments)])


def test_findings_cover_every_question_and_compare_the_last_two_waves(tracked, tmp_path):
    found = tracked.findings(["district"], weight="wt", labels={"ideas": "Ways to save"})
    changes = found.frame[found.frame["kind"] == "change"].set_index("value")
    assert set(changes["question"]) == {"issues"} and "roads" not in changes.index
    assert changes.loc["crime", ["figure", "against"]].tolist() == pytest.approx([0.6, 0])
    assert all(wave in changes.loc["crime", "sentence"] for wave in ("Autumn", "Summer"))
    sections = [each.title for each in found.brief.sections if each.role == "question"]
    assert sections == ["issues", "Ways to save"]
    assert "Ways to save" in found.to_html(tmp_path / "brief.html").read_text(encoding="utf-8")
    sheets = pd.ExcelFile(found.to_excel(tmp_path / "tables.xlsx"), "openpyxl").sheet_names
    assert {"issues findings", "ideas findings"} <= set(sheets)
    alone = tracked["issues"].findings(["district"], over="wave", weight="wt").frame
    alone = alone[alone["kind"] == "change"].set_index("value")
    assert changes["q"]["crime"] == pytest.approx(2 * alone["q"]["crime"], abs=0)


@pytest.mark.slow
def test_a_new_topic_of_the_last_wave_can_be_accepted(ask, provider, tmp_path):
    study = toolkit.Study(tmp_path / "shop").add("comments", ask("text", book=BOOK))
    provider.script = coded_by_words
    study.run(month(1)[::2], wave="May").run(month(2, "new")[::2], wave="June")
    (topic,) = study.findings().frame.query("kind == 'new'")["value"]
    with pytest.raises(ToolkitError, match="Unknown new topic"):
        study.accept("comments", "Parking")
    study.accept("comments", topic, name="Vouchers").run()
    shares = study["comments"].shares("code", by="wave")["share"]
    assert (shares["May", "Vouchers"], shares["June", "Vouchers"]) == (0, 0.25)
    assert study.codebook("comments")["Vouchers"].examples


def test_the_reports_settings_are_remembered(study, hand_over):
    study.run(repeated(survey("spring", 3).assign(district=[1, 2, 3]), 40))
    settings = {"weight": "wt", "rename": {"district": {1: "Old town"}}, "focus": "crime"}
    found = study.findings("district", where={"wt": (1, 1.5, 2)}, title="Ours", **settings)
    theirs = hand_over(study)
    assert theirs.findings()._repr_html_() == found._repr_html_()
    assert "Old town" in found._repr_html_()
    theirs.save_codebook("issues", toolkit.Codebook(["roads"])).remove("ideas").run()
    with pytest.warns(ToolkitWarning, match="'crime' is no longer a theme"):
        theirs.findings(None, weight=None)
    assert {"by", "weight"}.isdisjoint(theirs.report) and theirs.report["title"] == "Ours"
    with pytest.raises(ToolkitError, match="Did you mean 'weight'"):
        study.findings(weights="wt")


def test_exports_have_one_line_for_each_respondent(study, tmp_path):
    spring = survey("spring", 3)
    spring.loc[1, "idea"] = None
    spring.to_csv(tmp_path / "spring.csv", index=False, sep=";")
    study.run(tmp_path / "spring.csv", wave="Spring").run(survey("autumn", 2), wave="Autumn")
    study["issues"].correct("code", {100_002: "crime"})
    lines = pd.read_excel(study.to_excel(tmp_path / "coded.xlsx"), engine="openpyxl")
    assert lines.iloc[[1, 4]].fillna("").to_numpy().tolist() == [
        ["Spring", 3, "South", 1.5, "parks", "done", "", "skipped"],
        ["Autumn", 2, "South", 1.5, "crime", "done", "parks", "done"],
    ]
    cases, about = pyreadstat.read_sav(str(study.to_spss(tmp_path / "coded.sav")))
    assert about.variable_value_labels["wave"] == {1: "Spring", 2: "Autumn"}
    assert cases["issues_code_crime"].tolist() == [0, 0, 1, 0, 1]
    assert cases["ideas_code_roads"].fillna(-1).tolist() == [1, -1, 1, 1, 0]
    copy = toolkit.read_table(study.add_to(tmp_path / "spring.csv", tmp_path / "copy.csv"))
    assert list(copy) == [*spring, "issues.code", "ideas.code"]
    assert copy["ideas.code"].fillna("").tolist() == ["roads", "", "roads"]
    with pytest.raises(ToolkitError, match="is the file of a wave"):
        study.add_to(tmp_path / "spring.csv", tmp_path / "spring.csv")


def test_the_command_runs_a_wave_and_writes_the_outputs(study, provider, tmp_path):
    file = tmp_path / "spring.csv"
    survey("spring", 3).to_csv(file, index=False)
    assert "In all: 6 requests" in rowsight(study.folder, file, "--estimate").output
    for wrong in ([tmp_path / "none", file], [study.folder, file, "--by", "distrct"]):
        assert rowsight(*wrong).exit_code == 2
    assert rowsight(study.folder, file, "--max-usd", 0).exit_code == 3
    assert provider.requests == [] and not (tmp_path / "none").exists()
    ran = rowsight(study.folder, file, "--wave", 2026, "--weight", "wt")
    assert ran.exit_code == 0 and "6 requests" in ran.output
    assert sorted(p.name for p in study.folder.glob("output/*")) == ["brief.html", "coded.xlsx"]
    assert rowsight(study.folder, "--tables", tmp_path / "tables.xlsx").exit_code == 0
    assert rowsight(study.folder, "--out", tmp_path / "coded.csv").exit_code == 0
    assert toolkit.read_table(tmp_path / "coded.csv")["ideas.code"].count() == 3
    assert (study.waves, study.report) == (["2026"], {"weight": "wt"})


def test_the_command_sends_a_key_only_to_the_address_that_it_names(
    study, ask, provider, tmp_path, monkeypatch
):
    study.add("ideas", ask("idea", model=provider.model())).remove("issues")
    survey("spring", 2).to_csv(tmp_path / "spring.csv", index=False)
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("MY_KEY", "the-users-own-key")
    arguments = [study.folder, tmp_path / "spring.csv", "--api-key-env", "MY_KEY"]
    refused = rowsight(*arguments)
    assert refused.exit_code == 2 and f"--base-url {provider.url}" in refused.output
    assert rowsight(*arguments, "--base-url", provider.url).exit_code == 0
    assert [r.headers["authorization"] for r in provider.requests] == [
        "Bearer the-users-own-key"
    ] * 2


def test_the_batch_notebooks_parameters_run_a_wave(study, tmp_path):
    survey("spring", 2).to_csv(tmp_path / "spring.csv", index=False)
    given = {"input": str(tmp_path / "spring.csv"), "output": str(tmp_path / "out.xlsx"), "wave": 1}
    with pytest.raises(ToolkitError, match="wave= goes with study="):
        Task.from_notebook(given)
    given["study"] = str(study.folder)
    with pytest.raises(ToolkitError, match="columns= does not go with study="):
        Task.from_notebook(given | {"columns": "idea"}).run()
    task = Task.from_notebook(given)
    assert task.run().waves == ["1"] and task.written == [tmp_path / "out.xlsx"]
