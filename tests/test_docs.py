"""Each page's `python` blocks run, in order. A block marked `py` is a fragment, and does not."""

import re

import pytest
from typer.main import get_command

import toolkit
from tests.conftest import ROOT
from tests.models.batch_api import BatchApi
from toolkit.cli import app
from toolkit.transforms.registry import KINDS

PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}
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
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([\w./-]+)", PAGES[page])
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_preset_and_option_is_documented():
    commands = get_command(app).commands.values()
    options = [parameter.opts[0] for command in commands for parameter in command.params]
    names = [*toolkit.__all__, *toolkit.ui.__all__, *toolkit.list_presets(), *options]
    manual = "".join(PAGES.values())
    assert [name for name in names if name not in manual] == []
