"""A small survey with two open questions, and a provider that codes it by its words."""

import gzip
import shutil
import zipfile

import pandas as pd
import pytest

import toolkit
from toolkit.store import Store

TOPICS = ("roads", "parks", "crime")


def survey(season, size=12, topics=TOPICS):
    """One wave. Every text is different, and names its right code."""
    rows = range(size)
    return pd.DataFrame(
        {
            "name": [f"Private Person {row}" for row in rows],
            "district": [("North", "South")[row % 2] for row in rows],
            "wt": [1 + row % 3 / 2 for row in rows],
            "issue": [f"{season} {row}: fix the {topics[row % len(topics)]}" for row in rows],
            "idea": [f"{season} {row}: spend less on {TOPICS[row % 2]}" for row in rows],
        }
    )


def by_its_words(request):
    schema = request.body["response_format"]["json_schema"]["schema"]
    codes, text = schema["properties"]["code"]["enum"], str(request.data)
    return {"code": next((code for code in codes if code in text), "other")}


@pytest.fixture
def ask(ambient, provider):
    """Makes an analysis of one column, at the user's default address."""
    provider.script = by_its_words

    def make(column, kept=(), book=TOPICS, model=None, **settings):
        preset = book if isinstance(book, toolkit.Preset) else toolkit.Codebook(book)
        model = model or toolkit.Model("mock", prices=(1, 2))
        return toolkit.Analysis(preset, [column], list(kept), model=model, **settings)

    return make


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """Where the studies below are made once, to be copied for each test."""
    return tmp_path_factory.mktemp("studies")


@pytest.fixture
def study(ask, originals, tmp_path):
    """A study with two questions and no wave."""
    if not (original := originals / "empty").exists():
        made = toolkit.Study(original)
        made.add("issues", ask("issue", ["district", "wt"])).add("ideas", ask("idea"))
    return toolkit.Study(shutil.copytree(original, tmp_path / "city"), checker="A")


@pytest.fixture
def coded(study, originals, provider):
    """The same study with the wave Spring, whose requests are not counted."""
    if not (original := originals / "coded").exists():
        shutil.copytree(study.run(survey("spring"), wave="Spring").folder, original)
        provider.requests.clear()
    shutil.copytree(original, study.folder, dirs_exist_ok=True)
    return study


@pytest.fixture
def hand_over(tmp_path_factory):
    """Copies a study's folder, and opens the copy with an empty store."""

    def copy(study, checker="B"):
        place = tmp_path_factory.mktemp("colleague")
        folder = shutil.copytree(study.folder, place / study.folder.name)
        return toolkit.Study(folder, checker=checker, store=Store(place / "store"))

    return copy


def everything_in(folder):
    """The names and the unpacked content of all files in a folder, as one text."""
    parts = []
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        parts += [path.name.encode(), path.read_bytes()]
        if path.suffix == ".gz":
            parts.append(gzip.decompress(path.read_bytes()))
        elif path.suffix == ".xlsx":
            with zipfile.ZipFile(path) as book:
                parts += map(book.read, book.namelist())
    return b"\n".join(parts).decode(errors="replace")
