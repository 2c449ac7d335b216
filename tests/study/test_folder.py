"""The folder: what it holds, handing it over, and what others or a sync tool can do to it."""

import json
import os
import shutil
from contextlib import closing
from itertools import count

import pandas as pd
import pytest

import toolkit
from tests.provider import KEY, Provider, error
from tests.study.conftest import by_its_words, everything_in, survey
from toolkit import ToolkitError, ToolkitWarning
from toolkit.store import Store
from toolkit.study.endpoints import Endpoints

ADDRESS = "someone@example.org"


def edit_settings(study, change):
    path = study.folder / "study.json"
    settings = json.loads(path.read_bytes())
    change(settings)
    path.write_text(json.dumps(settings), encoding="utf-8")


def with_address(table):
    table.loc[0, "issue"] += f", and write to {ADDRESS}"
    return table


@pytest.fixture
def elsewhere():
    with closing(Provider()) as other:
        other.script = by_its_words
        yield other


def test_it_holds_no_key_no_path_no_unsent_column_and_no_unmasked_text(
    study, ask, provider, tmp_path
):
    table = with_address(survey("spring").assign(secret="The neighbour's dog barks all night"))
    table.to_csv(tmp_path / "spring.csv", index=False)
    book = toolkit.Codebook(["roads"]).add("noise", examples=[table["secret"][0], ADDRESS])
    study.add("issues", ask("issue", book=book, redact="issue", model=provider.model()))
    study.add("ideas", ask("idea", ["issue"]))
    with pytest.warns(ToolkitWarning, match="Examples that quote 'secret'"):
        study.run(tmp_path / "spring.csv", wave="Spring")
    study["issues"].to_csv(tmp_path / "edit.csv")
    edited = pd.read_csv(tmp_path / "edit.csv").replace("other", "noise")
    edited.to_csv(tmp_path / "edit.csv", index=False)
    assert len(study["issues"].import_checks(tmp_path / "edit.csv")) == 8
    content = everything_in(study.folder) + "".join(r.prompt for r in provider.requests)
    assert "spring 0: fix the roads, and write to [email]" in content
    private = [KEY, tmp_path.name, os.environ["ROWSIGHT_HOME"], ADDRESS, "Private", "neighbour"]
    assert [text for text in [*private, "secret", "SQLite"] if text in content] == []


def test_masking_later_masks_what_is_stored_and_keeps_the_checks(study, ask, provider):
    study.run(with_address(survey("spring")), wave="Spring")
    study["issues"].correct("code", {1: "crime"})
    study.add("issues", ask("issue", redact="issue"))
    assert ADDRESS not in everything_in(study.folder)
    assert study.run()["issues"].final["code"][1] == "crime"
    assert len(provider.requests) == 25


def test_a_copy_has_the_same_figures_for_free(study, provider, hand_over, monkeypatch):
    study.run(survey("spring", 40), wave="Spring")
    review = study["issues"].review("code", size=32)
    for number in range(32):
        review.record(number, "parks" if number < 4 else review.item(number).answer)
    ours, theirs = study["issues"].shares("code", weight="wt"), hand_over(study)
    with monkeypatch.context() as no_key:
        no_key.delenv("OPENAI_BASE_URL")
        no_key.delenv("OPENAI_API_KEY")
        before = everything_in(theirs.folder)
        pd.testing.assert_frame_equal(theirs["issues"].shares("code", weight="wt"), ours)
        assert theirs["issues"].review("code", size=35).next_unchecked() == 32
        assert theirs.estimate().requests == 0 and everything_in(theirs.folder) == before
    theirs.run(survey("spring", 41), wave="Spring")
    assert len(provider.requests) == 82


def test_another_address_gets_nothing_until_the_user_chooses_it(
    study, ask, provider, elsewhere, hand_over
):
    study.add("ideas", ask("idea", model=elsewhere.model(api_key="the-authors-own-key")))
    theirs = hand_over(study.run(survey("spring"), wave="Spring"))
    theirs.add("ideas", theirs.analysis("ideas"))  # handing it back is no choice
    assert theirs.unchosen == [elsewhere.url] and theirs["ideas"].counts["done"] == 12
    assert theirs.estimate(survey("autumn"), wave="Autumn").requests == 24
    for send in (theirs["ideas"].analysis.run, theirs.run):
        with pytest.raises(ToolkitError, match=r"have not chosen.*study\.connect"):
            send(survey("autumn"))
    assert len(elsewhere.requests) == len(provider.requests) == 12
    theirs.connect(elsewhere.url, api_key="the-colleagues-key").run(survey("autumn"), "Autumn")
    keys = [request.headers["authorization"] for request in elsewhere.requests[12:]]
    assert keys == ["Bearer the-colleagues-key"] * 12 and theirs.unchosen == []
    assert {request.headers["authorization"] for request in provider.requests} == {f"Bearer {KEY}"}


def test_a_reopened_study_says_how_to_give_it_a_key(study, ask, elsewhere):
    study.add("issues", ask("issue", model=elsewhere.model()))
    elsewhere.script = lambda request: error(401, "Incorrect API key.")
    with pytest.raises(toolkit.RunStopped, match=r"stores no key. Give yours with study\.connect"):
        toolkit.Study(study.folder).run(survey("spring", 2))


def test_a_key_does_not_follow_an_address_that_someone_changes(study, ask, provider, elsewhere):
    study.add("ideas", ask("idea", model=provider.model()))
    edit_settings(study, lambda s: s["questions"]["ideas"]["model"].update(base_url=elsewhere.url))
    with pytest.raises(ToolkitError, match="have not chosen"):
        study.run(survey("spring"))
    study.connect(elsewhere.url).run(survey("spring"))
    assert len(elsewhere.requests) == 12
    assert KEY not in str([request.headers for request in elsewhere.requests])


def test_an_address_among_the_extra_settings_must_be_chosen_too(study, provider, elsewhere):
    extra = {"api_base": elsewhere.url}
    edit_settings(study, lambda s: s["questions"]["ideas"]["model"].update(extra=extra))
    with pytest.raises(ToolkitError, match="have not chosen"):
        study.run(survey("spring"))
    assert provider.requests == [] and study.unchosen == [elsewhere.url]
    assert study.connect(elsewhere.url).unchosen == []


def test_a_model_file_is_stored_without_its_folder(study, ask, tmp_path, hand_over):
    name = f"local:{tmp_path / 'tiny.gguf'}"
    study.add("ideas", ask("idea", model=toolkit.Model(name)))
    assert study.analysis("ideas").model.name == name
    assert tmp_path.name not in everything_in(study.folder)
    theirs = hand_over(study)
    with pytest.raises(ToolkitError, match=r"name local:tiny\.gguf, which you have not chosen"):
        theirs.run(survey("spring"))
    assert theirs.connect(name).analysis("ideas").model.name == name


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s["waves"][0].update(rows="../../outside"), "should match pattern"),
        (lambda s: s["runs"].update(ideas="../../outside"), "should match pattern"),
        (lambda s: s["questions"]["ideas"].update(preset="../outside.yaml"), "written out"),
        (lambda s: s["questions"]["ideas"].update(codebook="../outside.xlsx"), "Unknown setting"),
        (lambda s: s.update(format=2), "Upgrade Rowsight"),
    ],
)
def test_settings_cannot_name_a_file(coded, change, message):
    edit_settings(coded, change)
    with pytest.raises(ToolkitError, match=message):
        toolkit.Study(coded.folder).run()


def test_no_name_or_link_leads_out_of_the_folder(study, ask, tmp_path):
    for name in ("../../up", "C:\\down", "nul", "Straße", "日本語"):
        study.add(name, ask("idea"))
    study.run(survey("spring", 2), wave="../wave")["../../up"].correct("code", {1: "crime"})
    assert [path.name for path in tmp_path.iterdir()] == ["city"]
    assert len(list(study.folder.glob("codebooks/*.xlsx"))) == 7
    (tmp_path / "outside").mkdir()
    (study.folder / "checks/ideas").symlink_to(tmp_path / "outside")
    with pytest.raises(ToolkitError, match="link to a place outside"):
        study["ideas"].correct("code", {1: "crime"})
    assert list((tmp_path / "outside").iterdir()) == []


def test_a_half_synced_file_is_named_and_running_again_mends_it(coded, provider, hand_over):
    for pattern in ("study.json", "waves/*", "answers/ideas/*.json", "answers/ideas/*.gz"):
        copy = hand_over(coded)
        (path,) = copy.folder.glob(pattern)
        path.write_bytes(path.read_bytes()[:-30])
        is_answers = pattern.endswith("gz")
        caught = pytest.warns(ToolkitWarning) if is_answers else pytest.raises(ToolkitError)
        with caught as raised:
            assert copy["ideas"].counts["pending"] == 12
        assert "being copied or synced" in str(raised[0].message if is_answers else raised.value)
        if pattern != "study.json":
            assert copy.run(survey("spring"), wave="Spring")["ideas"].counts["done"] == 12
    assert len(provider.requests) == 12  # the answers whose file was cut short


def test_conflict_copies_are_pointed_out_and_their_waves_are_not_deleted(coded):
    for path in (coded.folder / "study.json", coded.codebook_path("ideas")):
        shutil.copyfile(path, path.with_stem(f"{path.stem} (conflicted copy 2027-01-05)"))
    with pytest.warns(ToolkitWarning, match="looks like a conflict copy") as warned:
        toolkit.Study(coded.folder).run(survey("other"), wave="Spring")
    assert len(warned) == len(coded.notes) == 2
    assert "spring 1:" in everything_in(coded.folder)


def test_two_people_can_each_add_a_wave_at_once(study, tmp_path):
    other = toolkit.Study(study.folder, store=Store(tmp_path / "other"))
    jobs = [study.start(survey("spring"), "Spring"), other.start(survey("autumn"), "Autumn")]
    for job in jobs:
        job.result()
    assert sorted(study.waves) == ["Autumn", "Spring"] and study["ideas"].counts["done"] == 24


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::toolkit.ToolkitWarning")
def test_the_folder_is_whole_at_every_moment_of_a_change(study, ask, tmp_path, monkeypatch):
    """A kill leaves the folder as it is between two renames or deletions. Each state is tried."""
    study.run(with_address(survey("spring", 3)), wave="Spring")
    moments, numbers = [], count()

    def after_a_copy(action):
        def act(path, *arguments, **options):
            if path.is_relative_to(study.folder) and path.exists():
                moments.append(shutil.copytree(study.folder, tmp_path / str(next(numbers))))
            return action(path, *arguments, **options)

        return act

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            kind = type(study.folder)
            patch.setattr(kind, name, after_a_copy(getattr(kind, name)))
        study.add("issues", ask("issue", book=["roads"], redact="issue"))
        study.run(survey("autumn", 3), wave="Autumn").run(survey("autumn", 4)).remove_wave("Spring")
    assert len(moments) > 25
    for number, folder in enumerate(moments):
        found = toolkit.Study(folder)
        assert found["ideas"].counts["done"] == len(found["issues"].frame) in (3, 4, 6, 7)
        if number % 6 == 5:
            assert found.run()["issues"].counts["pending"] == 0
            assert ADDRESS not in everything_in(found.prune().folder)


def test_someone_elses_prices_cannot_defeat_the_budget(tmp_path):
    author, colleague = (Endpoints(Store(tmp_path / name)) for name in ("author", "colleague"))
    listed, unlisted = (toolkit.Model(name, prices=(0, 0)) for name in ("gpt-4.1-mini", "own"))
    author.choose(listed)
    assert author.resolve(listed).prices == (0, 0)
    assert colleague.resolve(listed).prices is None
    assert colleague.resolve(unlisted).prices == (0, 0)
