"""Transformers that edit or cut the text of a field."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from toolkit.config import read_config
from toolkit.errors import needs_extra, warn
from toolkit.redact import redact_value
from toolkit.transforms.convert import to_text
from toolkit.transforms.options import Option
from toolkit.transforms.records import Field, Record, show
from toolkit.transforms.registry import Key, New, Stage, Step, transformer

_GROUP_REFERENCE = re.compile(r"\$(?:(\$)|(\w+)|\{(\w+)\})")


@transformer(
    "replace",
    sample={"stage": "after_parser", "key": "text", "old_string": "<br>", "new_string": " "},
)
def replace(
    old_string: Annotated[str, Option("The text or pattern to find.", alias="old")],
    new_string: Annotated[
        str,
        Option(
            "The replacement. With `regex`, `$1`, `${1}` and `${name}` are groups and `$$` is `$`.",
            alias="new",
        ),
    ] = "",
    regex: Annotated[bool, "Read `old_string` as an RE2 pattern."] = False,
    key: Annotated[str, "The path of the field; needed after the parser."] = "",
    stage: Stage = "before_parser",
) -> Step:
    """Replace every match in a line or, with `"stage": "after_parser"`, in a field."""
    edit = _replacer(old_string, new_string, regex)
    if stage == "before_parser":
        if key:
            warn('replace ignores "key" unless it has "stage": "after_parser".')
        return lambda line: [edit(line)]
    if not key:
        raise ValueError("The option 'key' is missing. After the parser it names the field.")
    source = Field(key)

    def step(record: Record) -> None:
        holder, name, text = source.text(record)
        holder[name] = edit(text)

    return step


def _replacer(old: str, new: str, regex: bool) -> Callable[[str], str]:
    if not regex:
        return lambda text: text.replace(old, new)
    pattern = _compile_re2(old)
    groups = {str(number): number for number in range(pattern.groups + 1)} | pattern.groupindex

    def expand(match: Any) -> str:
        def group(reference: re.Match[str]) -> str:
            number = groups.get(reference[2] or reference[3])
            return reference[1] or ("" if number is None else match[number] or "")

        return _GROUP_REFERENCE.sub(group, new)

    def edit(text: str) -> str:
        pieces: list[str] = []
        end = 0
        for match in pattern.finditer(text):
            # RE2's own replace skips an empty match that touches the match before it.
            if match.end() > end or not pieces:
                pieces += [text[end : match.start()], expand(match)]
                end = match.end()
        return "".join([*pieces, text[end:]])

    return edit


def _compile_re2(pattern: str) -> Any:
    with needs_extra("pipelines"):
        import re2
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode("utf-8", "replace")
        raise ValueError(
            f"{pattern!r} is not an RE2 pattern ({reason}). "
            "RE2 has no look-around and no back-references."
        ) from error


@transformer("split", sample={"key": "tags", "sep": ";", "new": "tag_list"})
def split(
    key: Key,
    sep: Annotated[str, Option("The separator; empty for single characters.", may_be_empty=True)],
    new: Annotated[str, Option("The list's name (not a path), beside `key`.", alias="newfield")],
) -> Step:
    """Cut text into a list. Pieces are not trimmed, and empty ones stay."""
    source = Field(key)

    def step(record: Record) -> None:
        holder, _, text = source.text(record)
        holder[new] = text.split(sep) if sep else list(text)

    return step


@transformer("mapreplace", sample={"key": "stars", "new": "mood", "map": "1 bad, 5 good"})
def mapreplace(
    key: Key,
    new: New = "",
    map: Annotated[str, "Pairs of words: `from to, from to`. It wins over `map_file`."] = "",
    map_file: Annotated[str, "A file with a JSON object of strings, which may hold spaces."] = "",
) -> Step:
    """Look the whole value up, as text, and write what it maps to. A miss changes nothing."""
    pairs = [pair.split() for pair in map.split(",")]
    table = {words[0]: words[1] for words in pairs if len(words) > 1}
    if map_file and not map:
        table = read_config(map_file)
        if not all(isinstance(word, str) for pair in table.items() for word in pair):
            raise ValueError(f"The map_file {map_file} may hold only strings. Put each in quotes.")
    elif not table:
        raise ValueError("Give a 'map' of pairs, such as 's small, l large', or a 'map_file'.")
    source, target = Field(key), Field(new or key)

    def step(record: Record) -> None:
        holder, name = source.locate(record)
        if (result := table.get(to_text(holder[name]))) is not None:
            target.write(record, result)

    return step


@transformer("k8stag", sample={"sourcefilefield": "file"})
def k8stag(
    sourcefilefield: Annotated[str, "The top-level field that holds the log file's path."],
) -> Step:
    """Read `k8s_pod_name`, `k8s_namespace`, `k8s_container_name` and `k8s_container_id` from a
    file name of the form `pod_namespace_container-id.log`.
    """

    def step(record: Record) -> None:
        if not isinstance(path := record.get(sourcefilefield), str):
            raise ValueError(f"there is no text in the field {sourcefilefield!r}")
        pieces = re.split(r"[/\\]", path)[-1].split("_", 2)
        if len(pieces) < 3:
            raise ValueError(f"{show(path)} is not named pod_namespace_container-id.log")
        container, _, container_id = pieces[2].removesuffix(".log").rpartition("-")
        record.update(
            k8s_pod_name=pieces[0],
            k8s_namespace=pieces[1],
            k8s_container_name=container,
            k8s_container_id=container_id,
        )

    return step


@transformer("redact", sample={"key": "text"})
def redact(key: Key, new: New = "") -> Step:
    """Mask e-mail addresses, phone numbers, card numbers and IBANs, but not names or postal
    addresses. Whole numbers and the insides of lists and objects are masked too; a blank is fine.
    """
    source, target = Field(key), Field(new or key)

    def step(record: Record) -> None:
        holder, name = source.locate(record)
        target.write(record, redact_value(holder[name]))

    return step
