"""Reads and validates settings, and keeps the secrets in them out of messages."""

import dataclasses
import functools
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar, dataclass_transform, get_args
from urllib.parse import unquote

import pydantic
import yaml

from toolkit.errors import ToolkitError, unknown, within
from toolkit.files import StrPath
from toolkit.messages import Message

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_URL_PASSWORD = re.compile(r"(://[^\s:/@\"]*:)(?!\d+[/?])([^\s\"/]+)(?=@)")
# A shorter value is no real secret, and hiding it would garble ordinary words and numbers.
_SHORTEST_SECRET = 4
_secrets: dict[tuple[str, str], re.Pattern[str]] = {}
_Shape = TypeVar("_Shape")
# Unknown keys are refused, to catch typos. Errors show no values, which may be secrets.
_RULES = pydantic.ConfigDict(
    extra="forbid", hide_input_in_errors=True, arbitrary_types_allowed=True
)


def _refuse_text_and_booleans(value: object) -> object:
    if isinstance(value, bool | str | bytes):
        raise ValueError("should be a number")
    return value


# These accept numpy's numbers and convert them to Python's. They refuse True and "5".
Whole = Annotated[int, pydantic.BeforeValidator(_refuse_text_and_booleans)]
Number = Annotated[pydantic.FiniteFloat, pydantic.BeforeValidator(_refuse_text_and_booleans)]


class Settings(pydantic.BaseModel):
    """The base class of settings that are read from a file. Unknown keys are refused."""

    model_config = pydantic.ConfigDict(defer_build=True) | _RULES


class Section(Settings):
    """Settings in which a YAML key that is left empty counts as not given."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        return {key: value for key, value in content.items() if value is not None}


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field, pydantic.Field))
def settings_class(shape: type[_Shape]) -> type[_Shape]:
    """Decorator: make a frozen dataclass whose invalid arguments raise a readable ToolkitError."""
    made: Any = pydantic.dataclasses.dataclass(shape, frozen=True, config=_RULES)
    initialise = made.__init__
    in_order = [field.name for field in dataclasses.fields(made) if not field.kw_only]

    @functools.wraps(initialise)
    def checked(self: _Shape, /, *values: Any, **named: Any) -> None:
        placed = dict(zip(in_order, values, strict=False))  # so that an error can name them
        if len(placed) < len(values) or placed.keys() & named.keys():
            raise ToolkitError(
                f"{shape.__name__} got too many values. Pass each argument once, by keyword."
            )
        try:
            initialise(self, **placed, **named)
        except pydantic.ValidationError as error:
            raise _refusal(made, error, shape.__name__, "setting") from None

    made.__init__ = checked
    return made  # type: ignore[no-any-return]


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ToolkitError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError:
        raise ToolkitError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None


def read_config(path: StrPath) -> dict[str, Any]:
    """Read a JSON or YAML file as a dict. `${NAME}` is not expanded."""
    file = Path(path).expanduser()
    if file.suffix.lower() == ".json":
        return json_object(read_text(file), file)
    return _object(functools.partial(yaml.load, Loader=_Loader), read_text(file), file)


def json_object(text: str, where: object) -> dict[str, Any]:
    """Parse JSON text that must be an object. An error names `where` it is from, and the line."""
    return _object(functools.partial(json.loads, object_pairs_hook=unique_keys), text, where)


def unique_keys(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """Make a dict of these pairs. A repeated key raises ValueError, so that no value is lost."""
    content = dict(pairs)
    if len(content) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"the key {key[:80]!r} is given twice; keep one")
    return content


def validated(shape: type[_Shape], settings: object, where: str) -> _Shape:
    """Validate the plain data `settings` with pydantic, and return it as an instance of `shape`.

    If it is invalid, the `ToolkitError` lists each bad key. Its message starts with `where`, which
    says where the settings came from, such as a file's name.
    """
    try:
        with within(where):
            return pydantic.TypeAdapter(shape).validate_python(settings)
    except pydantic.ValidationError as error:
        raise _refusal(shape, error, where, "key") from None


def choose(kind: str, name: object, choices: Mapping[str, _Shape]) -> _Shape:
    """Return `choices[name]`, or raise an error that suggests the closest valid names.

    `kind` says what is being chosen, for the error message: "preset" gives "Unknown preset ...".
    """
    if not isinstance(name, str) or name not in choices:
        raise unknown(kind, name, choices)
    return choices[name]


def must_match(pattern: str, otherwise: str) -> pydantic.AfterValidator:
    """Return a pydantic validator that refuses text which does not match `pattern`.

    `otherwise` is the error message.
    """

    def check(text: str) -> str:
        if not re.match(pattern, text):
            raise ValueError(otherwise)
        return text

    return pydantic.AfterValidator(check)


def expand_env(text: str, escape: Callable[[str], str] = str) -> str:
    """Replace each `${NAME}` in `text` with the value of that environment variable.

    The values are remembered as secrets, so that `scrub` can remove them from messages.
    """
    return _VARIABLE.sub(lambda match: escape(_secret(match[1])), text)


def scrub(message: object) -> str:
    """Convert `message` to text that is safe to show, with passwords and other secrets hidden.

    It hides any password in a URL, and the value of every environment variable that was substituted
    for a `${NAME}` in a setting.
    """
    return _URL_PASSWORD.sub(r"\1***", conceal(str(message)))


def explain(error: BaseException) -> Message:
    """An error's message without secrets. An error that is not Rowsight's also names its type."""
    kind = "" if isinstance(error, ToolkitError) else f"{type(error).__name__}: "
    return Message(kind, error).edited(scrub)


@contextmanager
def blamed_on(where: str) -> Iterator[None]:
    """Re-raise any error in the block as a `ToolkitError` whose message starts with `where`.

    `where` names the thing that failed, such as a file. Secrets in the message are hidden.
    """
    try:
        yield
    except Exception as error:
        raise ToolkitError(where, ": ", explain(error)) from None


def conceal(text: str, names: Container[str] | None = None) -> str:
    """Hide the secrets that `expand_env` has read, by writing `${NAME}` in their place.

    If `names` is given, only the values of those environment variables are hidden.
    """
    for secret, name in sorted(_secrets.copy(), key=lambda known: -len(known[0])):
        if names is None or name in names:
            text = _secrets[secret, name].sub(f"${{{name}}}", text)
    return text


def variables(text: str) -> set[str]:
    """Return the name of each environment variable that `text` refers to as `${NAME}`."""
    return set(_VARIABLE.findall(text))


def _refusal(shape: type, error: pydantic.ValidationError, where: str, noun: str) -> ToolkitError:
    faults = "; ".join(dict.fromkeys(_fault(shape, fault, noun) for fault in error.errors()))
    return ToolkitError(f"{where}: {faults}{'' if faults.endswith(('?', '.')) else '.'}")


def _fault(shape: type, fault: Mapping[str, Any], noun: str) -> str:
    # Pydantic also lists which member of a union it tried, such as `list[str]`.
    path = [step for step in fault["loc"] if not re.search(r"\w\[.*]$|^(str|int|bool)$", str(step))]
    key = ".".join(map(str, path))
    subject = f"the {noun} {key!r}" if key else "it"
    match fault["type"]:
        case "extra_forbidden" | "unexpected_keyword_argument":
            hint = str(unknown(noun, path[-1], _keys(shape, path[:-1])))
            return f"{subject} is unknown{hint.partition(repr(path[-1]))[2].removesuffix('.')}"
        case "missing" | "missing_argument":
            return f"{subject} is missing"
        case "model_type" | "dict_type" | "dataclass_type":
            return f"{subject} should be an object"
    return f"{subject} {re.sub(r'^(Input|String|Value error,) ', '', fault['msg']).rstrip('.')}"


def _keys(hint: Any, path: Sequence[object]) -> list[str]:
    """List the valid keys of the nested settings at `path` inside the type `hint`."""
    if not hasattr(hint, "__pydantic_fields__"):
        return [key for member in get_args(hint) for key in _keys(member, path)]
    fields = {field.alias or name: field for name, field in hint.__pydantic_fields__.items()}
    for depth, step in enumerate(path, 1):
        if step in fields:
            return _keys(fields[step].annotation, path[depth:])
    return list(fields)


def _secret(name: str) -> str:
    if name not in os.environ:
        raise ToolkitError(f"The environment variable {name} is not set. Set it and try again.")
    value = os.environ[name]
    passwords = [unquote(password) for _, password in _URL_PASSWORD.findall(value)]
    for secret in [value.strip(), *passwords]:
        if len(secret) >= _SHORTEST_SECRET:
            _secrets[secret, name] = re.compile("".join(map(_spellings, secret)))
    return value


def _spellings(character: str) -> str:
    """A pattern that matches one character, also when it is escaped for a URL, JSON or `repr`."""
    if character.isascii() and character.isalnum():
        return character
    in_url = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace"))
    plain = "[ +]" if character == " " else re.escape(character)
    return rf"(?:(?i:{in_url}|\\u{ord(character):04x})|\\?{plain})"


def _object(parse: Callable[[str], Any], text: str, where: object) -> dict[str, Any]:
    try:
        content = parse(text)
    except json.JSONDecodeError as error:
        raise ToolkitError(where, f", line {error.lineno}: bad JSON ({error.msg}).") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ToolkitError(where, f", line {line}: bad YAML ({error.problem}).") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ToolkitError("Cannot read ", where, f": {error}.") from None
    if not isinstance(content, dict):
        raise ToolkitError(where, " must hold an object, that is, names with their values.")
    return content


class _Loader(yaml.SafeLoader):
    """A YAML loader that infers only JSON's types, so 01, NO, 12:30 and dates stay text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key {key.value!r} is given twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]+)?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)
