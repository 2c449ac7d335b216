"""Each page's `python` blocks run, in order. A block marked `py` is a fragment, and does not."""

import pkgutil
import re

import pytest
from typer.main import get_command

import toolkit
from tests.manual import CODE, NAMES, OPTIONS, PAGES
from tests.models.batch_api import BatchApi
from toolkit.cli import app
from toolkit.transforms.registry import KINDS

EXAMPLES = {
    path: blocks
    for path, text in PAGES.items()
    if (blocks := re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
}


@pytest.mark.filterwarnings("ignore::toolkit.ToolkitWarning")
@pytest.mark.parametrize("page", EXAMPLES, ids=lambda path: path.name)
def test_examples_run(page, ambient, project):
    BatchApi(ambient)
    variables, kinds = {"__name__": "example"}, set(KINDS)
    for block in EXAMPLES[page]:
        exec(compile(block, page.name, "exec"), variables)
    for name in KINDS.keys() - kinds:
        del KINDS[name]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_to_a_page_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", PAGES[page]):
        target = (page.parent / file).resolve() if file else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(PAGES[target])


def anchors_of(text):
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def command_options():
    parameters = [one for command in get_command(app).commands.values() for one in command.params]
    return [one.opts + one.secondary_opts for one in parameters if one.opts[0].startswith("--")]


def test_every_public_name_and_preset_is_documented():
    assert {*toolkit.__all__, *toolkit.ui.__all__, *toolkit.list_presets()} - NAMES == set()


def test_a_result_shows_only_what_the_manual_names():
    assert {name for name in dir(toolkit.Result) if not name.startswith("_")} - NAMES == set()


def test_every_option_of_the_command_is_documented():
    assert [names for names in command_options() if OPTIONS.isdisjoint(names)] == []


def test_every_option_that_a_page_passes_to_the_command_exists():
    commands = re.findall(r"^rowsight (?:run|scenario|store) (?:.*\\\n)*.*", CODE, re.MULTILINE)
    used = set(re.findall(r"--[\w-]+", " ".join(commands)))
    assert len(used) > 10
    assert used - {name for names in command_options() for name in names} == set()


@pytest.mark.parametrize("name", sorted(set(re.findall(r"\btoolkit(?:\.\w+)+", CODE))))
def test_every_name_that_a_page_shows_exists(name):
    assert pkgutil.resolve_name(name) is not None
