"""What a language model is asked at each step of finding themes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from toolkit.asking.chunks import Chunker, ListJob, Query, shortened, size_of
from toolkit.codebook import Code
from toolkit.discovery.samples import Row
from toolkit.question import OTHER

EXAMPLES = 3  # for each theme

_ROWS_TO_READ, _ROWS_TO_CODE, _THEMES_TO_ILLUSTRATE = 50, 25, 8  # in one request
_FEWEST_PROPOSALS, _MOST_PROPOSALS = 12, 30  # the limit for one request
_MOST_PROPOSALS_IN_A_GROUP = 5
_MOST_THEMES_IN_A_ROW = 12
_THEME_BYTES = 250  # in an answer, as a rule

_WHAT_A_THEME_IS = (
    "A theme is one specific subject that someone could act on, such as “Delivery time” or “Staff "
    "courtesy”. It covers both praise and complaints. These are not themes: a mere feeling, such "
    "as “Positive feedback”; what all the texts are about; a person, a place or a brand; greetings "
    "and other boilerplate."
)
_PROPOSE = f"""\
You are an experienced researcher, building a codebook for what people wrote. Read all the \
`texts`, and list the themes that they raise, the commonest first. One text may raise several. \
{_WHAT_A_THEME_IS}"""
_MERGE = f"""\
You are an experienced researcher, finishing a codebook. Colleagues each read some of the texts, \
and made the `proposals`; `texts` is how many texts raised each one. Many proposals are the same \
subject in other words. Sort them into groups, one for each subject, the commonest first, and make \
a theme of each group. No proposal is in two groups, and a coder must never be torn between two \
themes. Keep apart subjects that call for different actions. Cover every subject that several \
texts raised, and add nothing that none did. {_WHAT_A_THEME_IS}"""
_CODE = """\
Code each of the `texts` on its own. Give every theme that it clearly mentions, whether in praise \
or in complaint, and no others. Give one entry for each text, in order."""
_ILLUSTRATE = """\
For each theme, copy from its `texts` the passages that show it best, each from a different text. \
A passage is one sentence or less, speaks only of that theme, and is copied letter for letter. \
Leave out a text that does not show the theme."""
_INTEREST = "The study is only about its `interest`. Ignore whatever has nothing to do with that."
_COVERED = "The codebook already has the themes in `covered`. Ignore whatever belongs under those."
_OWN_LANGUAGE = "Write in the language that most of the data is in."

_NAME_ADVICE = "One to four plain words."
_NAME = {"type": "string", "max_length": 80, "description": _NAME_ADVICE}
_DEFINITION = {"type": "string", "max_length": 500}
# These give no example, since small models copy an example into every theme.
_COVERS = "What it covers, in a short, neutral sentence."
_EXCLUDES = "A different subject that does not belong here, in a sentence of the form: Not X."
_NET = "A broader heading of one or two words, which themes share."
_GROUP = {
    "type": "array",
    "items": {"type": "string", "max_length": 80},
    "max_items": _MOST_PROPOSALS_IN_A_GROUP,
    "description": "The names of the main proposals that are about this subject.",
}


class Proposal(NamedTuple):
    """A theme as the model first put it, and the number of texts in which it saw it."""

    name: str
    definition: str
    support: int


class Evidence(NamedTuple):
    """A theme, and some rows that were given it."""

    theme: Code
    rows: Sequence[Row]


@dataclass(frozen=True)
class Queries:
    """Makes the requests of one discovery, with texts shortened to the `chunker`'s room."""

    chunker: Chunker
    about: str | None
    language: str | None

    def proposing(
        self, rows: Sequence[Row], covered: Sequence[Code], size: int, calls: int
    ) -> ListJob[Row]:
        """Read some rows, and list their themes."""

        def query(chunk: list[Row]) -> Query:
            ids = {"type": "array", "items": {"type": "integer"}, "max_items": len(chunk)}
            theme = {
                "name": _NAME,
                "definition": _DEFINITION | {"description": "What it covers, in a short sentence."},
                "ids": ids | {"description": "The id of each text that raises it."},
            }
            most = min(max(size, _FEWEST_PROPOSALS), _MOST_PROPOSALS, self._room_for_themes)
            data = {"texts": self._numbered(chunk)}
            return self._writing(_PROPOSE, _list_of("themes", theme, most), data, covered)

        return ListJob("read the rows", rows, self._text, query, _ROWS_TO_READ, calls)

    def merging(
        self, proposals: Sequence[Proposal], covered: Sequence[Code], size: int
    ) -> ListJob[Proposal]:
        """Make one list of themes.

        If room is short, the model sees only the proposals' names, and not those from a single
        text, as long as enough others remain.
        """
        has_room = size_of(proposals) < self.chunker.room // 2
        recurring = [proposal for proposal in proposals if proposal.support > 1]
        if not has_room and len(recurring) >= size:
            proposals = recurring

        def show(proposal: Proposal) -> dict[str, Any]:
            shown = {"name": proposal.name, "texts": proposal.support}
            return shown | {"definition": proposal.definition} if has_room else shown

        def query(chunk: list[Proposal]) -> Query:
            theme = self._merged_theme(must_group=len(chunk) > size)
            most = min(size, len(chunk), self._room_for_themes)
            data: dict[str, Any] = {"proposals": [*map(show, chunk)]}
            if nets := list(dict.fromkeys(code.net for code in covered if code.net)):
                data["nets_in_use"] = nets[:30]
            # A few too many are not worth asking again, since only the largest are kept.
            fields = _list_of("themes", theme, min(most + 2, len(chunk)))
            return self._writing(f"{_MERGE} Give at most {most} themes.", fields, data, covered)

        return ListJob("merge the themes", proposals, show, query, len(proposals), 1)

    def coding(
        self, rows: Sequence[Row], themes: Sequence[Code], covered: Sequence[Code], calls: int
    ) -> ListJob[Row]:
        """Give each row its themes."""

        def query(chunk: list[Row]) -> Query:
            longest = max(self.chunker.room // 2 // len(themes), 60)
            definitions = {theme.name: shortened(theme.definition, longest) for theme in themes}
            definitions[OTHER] = "The text also raises a specific subject that no theme covers."
            theme = {"type": "enum", "values": list(definitions), "definitions": definitions}
            most_themes = min(len(definitions), _MOST_THEMES_IN_A_ROW)
            entry = {
                "id": {"type": "integer", "min": 1, "max": len(chunk)},
                "themes": {"type": "array", "items": theme, "max_items": most_themes},
            }
            # An answer that lacks a few rows is still a sample, and not worth asking again.
            fields = _list_of("texts", entry, len(chunk), least=len(chunk) - len(chunk) // 5)
            return self._steered([_CODE], fields, {"texts": self._numbered(chunk)}, covered)

        return ListJob("count the themes", rows, self._text, query, _ROWS_TO_CODE, calls)

    def illustrating(self, evidence: Sequence[Evidence], calls: int) -> ListJob[Evidence]:
        """Quote each theme from its rows."""

        def show(each: Evidence) -> dict[str, Any]:
            longest = self.chunker.room // 16
            texts = [shortened(cell, longest) for row in each.rows for cell in row.cells.values()]
            return {"theme": each.theme.name, "definition": each.theme.definition, "texts": texts}

        def query(chunk: list[Evidence]) -> Query:
            passage = {"type": "string", "max_length": 600}
            entry = {
                "theme": {"type": "enum", "values": [each.theme.name for each in chunk]},
                "passages": {"type": "array", "items": passage, "max_items": EXAMPLES},
            }
            fields = _list_of("themes", entry, len(chunk), least=(len(chunk) + 1) // 2)
            return Query(_ILLUSTRATE, fields, [*map(show, chunk)])

        return ListJob("find examples", evidence, show, query, _THEMES_TO_ILLUSTRATE, calls)

    def _merged_theme(self, *, must_group: bool) -> dict[str, Any]:
        """The fields of a merged theme.

        A model that has to list each group first does not just copy the proposals one by one. But
        if it is given few proposals, it then lumps different subjects together.
        """
        # The rule on language says not to translate field names, so be clear about these fields.
        language = f" Translate it into {self.language}." if self.language else ""
        name = {"name": _NAME | {"description": _NAME_ADVICE + language}}
        definition = {"definition": _DEFINITION | {"description": _COVERS + language}}
        start = {"group": _GROUP} | definition | name if must_group else name | definition
        return start | {
            "excludes": _DEFINITION | {"description": _EXCLUDES},
            "net": _NAME | {"description": _NET},
        }

    @property
    def _room_for_themes(self) -> int:
        return self.chunker.room // _THEME_BYTES

    def _text(self, row: Row) -> str:
        return shortened(row.text, min(self.chunker.room // 6, 2500))

    def _numbered(self, rows: list[Row]) -> list[dict[str, Any]]:
        return [{"id": number, "text": self._text(row)} for number, row in enumerate(rows, 1)]

    def _writing(
        self, task: str, fields: dict[str, Any], data: dict[str, Any], covered: Sequence[Code]
    ) -> Query:
        """A request whose answer has names and definitions, in the wanted language."""
        instructions = [task] if self.language else [task, _OWN_LANGUAGE]
        return self._steered(instructions, fields, data, covered)._replace(language=self.language)

    def _steered(
        self,
        instructions: list[str],
        fields: dict[str, Any],
        data: dict[str, Any],
        covered: Sequence[Code],
    ) -> Query:
        if covered:
            instructions = [*instructions, _COVERED]
            data = {"covered": self._summary(covered)} | data
        if self.about:
            instructions = [*instructions, _INTEREST]
            data = {"interest": shortened(self.about, self.chunker.room // 6)} | data
        return Query(" ".join(instructions), fields, data)

    def _summary(self, codes: Sequence[Code]) -> object:
        """The codes with their definitions, or else as many names as there is room for."""
        room, names = self.chunker.room // 3, [code.name for code in codes]
        if size_of(in_full := {code.name: code.definition for code in codes}) <= room:
            return in_full
        return names[: len(names) * room // size_of(names)]


def _list_of(name: str, entry: dict[str, Any], most: int, least: int = 0) -> dict[str, Any]:
    items = {"type": "object", "properties": entry}
    size = {"max_items": most} | ({"min_items": least} if least else {})
    return {name: {"type": "array", "items": items, **size}}
