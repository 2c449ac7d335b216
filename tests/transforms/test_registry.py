"""Users' own transformers, the catalogue and the reference page."""

from pathlib import Path
from typing import Annotated, Literal

import pytest

from tests.transforms.reference import reference
from toolkit import ToolkitError, ToolkitWarning
from toolkit.transforms import Field, Option, apply, catalog, transformer
from toolkit.transforms.registry import KINDS

BUILT_IN = """replace discard pick rename label split arrayexpand mapreplace cloudtrail k8stag json
    urlparam date convert xml pandora_key_convert IP UserAgent script redact""".split()  # noqa: SIM905


@pytest.fixture(autouse=True)
def only_built_in_types():
    def forget():
        for name in [name for name, kind in KINDS.items() if not kind.builtin]:
            del KINDS[name]

    forget()
    yield
    forget()


def test_one_declaration_gives_the_checks_the_catalogue_and_the_reference():
    @transformer("clip", sample={"key": "text"})
    def clip(
        key: Annotated[str, Option("The field.", alias="field")],
        length: Annotated[int, "How much to keep."] = 3,
        end: Literal["start", "end"] = "start",
    ):
        """Shorten text."""
        source = Field(key)

        def step(record):
            holder, name, text = source.text(record)
            holder[name] = text[:length] if end == "start" else text[-length:]

        return step

    out = apply([{"a": {"b": "kettle"}}], [{"type": "clip", "field": "a.b", "end": "end"}])
    assert out.records == [{"a": {"b": "tle"}}]
    for options, message in [
        ({"length": "2"}, "a valid integer"),
        ({"end": "top"}, "should be 'start' or"),
    ]:
        with pytest.raises(ToolkitError, match=message):
            apply([], [{"type": "clip", "key": "a", **options}])
    entry = catalog()["clip"]
    assert entry["description"] == "Shorten text."
    assert entry["sample"] == {"type": "clip", "key": "text"}
    assert [option["required"] for option in entry["options"].values()] == [True, False, False]
    assert "| `length` | integer | `3` | How much to keep. |" in reference()


@pytest.mark.parametrize(
    ("result", "records"),
    [(None, [{"a": 1}]), ({"b": 2}, [{"b": 2}]), ([], []), ([{}, {}], [{}, {}])],
)
def test_a_step_keeps_replaces_drops_or_multiplies_its_record(result, records):
    transformer("own")(lambda: lambda record: result)
    assert apply([{"a": 1}], [{"type": "own"}]).records == records


@pytest.mark.parametrize(
    ("ending", "message"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: "x", "returned 'x'")]
)
def test_a_step_that_fails_half_way_changes_nothing(ending, message):
    def step(record):
        record["list"].clear()
        record["set"].clear()
        record["tuple"][0].clear()
        return ending()

    transformer("own")(lambda: step)
    data = [{"list": [1], "set": {1}, "tuple": ([1],)}]
    with pytest.warns(ToolkitWarning, match=message):
        out = apply(data, [{"type": "own"}])
    assert out.records == data == [{"list": [1], "set": {1}, "tuple": ([1],)}]


def test_a_step_with_a_stage_can_work_on_lines():
    transformer("upper")(lambda stage="before_parser": str.upper)
    assert apply(["a"], [{"type": "upper"}], "raw").records == [{"raw": "A"}]


def test_mistakes_in_a_definition_are_named():
    with pytest.raises(ToolkitError, match="built-in"):
        transformer("split")(lambda: print)
    with pytest.raises(ToolkitError, match="type name"):
        transformer(lambda: print)
    with pytest.raises(ToolkitError, match="named parameter"):
        transformer("own")(lambda **options: print)
    transformer("own")(lambda: None)
    with pytest.raises(ToolkitError, match="must return another function"):
        apply([], [{"type": "own"}])


def test_the_catalogue_describes_every_type_and_option():
    assert sorted(catalog()) == sorted(BUILT_IN)
    for entry in catalog().values():
        assert entry["description"]
        assert all(option["description"] for option in entry["options"].values())
        assert entry["sample"].keys() - {"type", "interpreter"} <= entry["options"].keys()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [name for name in BUILT_IN if name not in ("IP", "script")])
def test_a_sample_that_needs_no_file_loads(name):
    assert apply([], [catalog()[name]["sample"]]).stats[0].type == name


def test_the_reference_page_is_current():
    page = (Path(__file__).parents[2] / "docs" / "transforms.md").read_text(encoding="utf-8")
    advice = "Replace its end with the output of: python -m tests.transforms.reference"
    assert page.endswith(reference()), advice
