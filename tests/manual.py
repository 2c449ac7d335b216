"""The pages of the manual, and the names that they show."""

import re

from tests.conftest import ROOT

PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}
USER_PAGES = [text for path, text in PAGES.items() if path.stem not in ("architecture", "figures")]

# A name counts as documented only where it is written as code, and as a whole word.
CODE = "\n".join(
    block or span
    for text in USER_PAGES
    for block, span in re.findall(r"^```\w*\n(.*?)^```|`([^`]+)`", text, re.DOTALL | re.MULTILINE)
)
NAMES = set(re.findall(r"\w+", CODE))
OPTIONS = set(re.findall(r"(?<![\w-])--\w[\w-]*", CODE))
CALLED = set(re.findall(r"(\w+)\(", CODE))
