"""The settings that a `datasources.yaml` may hold."""

from difflib import get_close_matches
from typing import Annotated, Any, Literal

import jmespath
from pydantic import AfterValidator, Field, model_validator

from toolkit.config import Section, must_match
from toolkit.errors import ToolkitError


def _expression(text: str) -> str:
    try:
        jmespath.compile(text)
    except ValueError:
        raise ValueError(f"is not a JMESPath expression: {text}") from None
    return text


def _parameter(value: Any) -> Any:
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in items):
        raise ValueError("should be a single value or a list of them")
    return value


Expression = Annotated[str, AfterValidator(_expression)]
# Names become folders and files.
Name = Annotated[str, must_match(r"\w[\w -]*\Z", "may hold only letters, digits, _, - and spaces")]


class Lenient(Section, extra="ignore", coerce_numbers_to_str=True):
    """Settings that ignore unknown keys, unless a key looks like a misspelling of a known one.

    Catalogues that are shared with other programs often hold keys that Rowsight does not use.
    """

    @model_validator(mode="before")
    @classmethod
    def _without_near_misses(cls, block: Any) -> Any:
        deciding = cls.model_fields.keys() - {"name", "description", "apidoc", "preprocessor"}
        for key in block.keys() - cls.model_fields.keys() if isinstance(block, dict) else ():
            written = str(key).casefold()
            near = get_close_matches(written, deciding, 1, 0.8) or [
                name
                for name in cls.model_fields
                if name in deciding - block.keys() and name.split("_")[-1] == written.split("_")[-1]
            ]
            if near:
                raise ToolkitError(f"the key {key!r} is unknown. Did you mean {near[0]!r}?")
        return block


class Api(Lenient):
    name: str
    base_url: Annotated[str, must_match(r"(?i)https?://.|\$\{", "should start with http(s)://")]
    description: str = ""
    apidoc: str = ""
    throttle: float = Field(default=60, gt=0)
    default_headers: dict[str, str | bool] = Field(default={})


class ResponseMap(Lenient):
    data: Expression | None = None
    next: Expression | None = None
    is_last: Expression | None = None
    has_more: Expression | None = None
    total: Expression | None = None


class Paging(Lenient):
    style: Literal["link", "link_header", "cursor", "offset", "page"]
    param: str | None = None
    first: int | None = None


class LoadParams(Lenient):
    separator: str | None = Field(default=None, min_length=1)
    header: int | None = Field(default=None, ge=0)
    skipfooter: int = Field(default=0, ge=0)
    encoding: str | None = None
    sheet: str | None = None
    member: str = "*"


class Preprocessor(Section, extra="ignore"):
    name: str
    type: str = "notebook"
    base: str = "notebooks"
    sheets: Any = None


class Source(Lenient):
    API: str
    endpoint: Annotated[str, must_match("/", "should start with /")]
    type: str
    description: Annotated[str, must_match(r"\s*\S", "cannot be blank")]
    format: Literal["json", "csv", "xlsx", "zip"] = "json"
    headers: dict[str, str | bool] = Field(default={})
    extract_params: dict[str, Annotated[Any, AfterValidator(_parameter)]] = Field(default={})
    response_map: ResponseMap = ResponseMap()
    paging: Paging | None = None
    load_params: LoadParams = LoadParams()
    preprocessor: Preprocessor | None = None


class CatalogFile(Lenient):
    """The whole file. Each API and source is checked separately, so that errors name it."""

    APIs: dict[str, Any]
    domains: dict[Name, dict[Name, Any] | None]
