"""The keys of a `datasources.yaml`."""

from typing import Annotated, Any, Literal

import jmespath
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from toolkit.config import matching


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
Name = Annotated[str, matching(r"\w[\w -]*\Z", "may hold only letters, digits, _, - and spaces")]


class Block(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_keys_are_absent(cls, block: Any) -> Any:
        if not isinstance(block, dict):
            return block
        return {key: value for key, value in block.items() if value is not None}


class Api(Block):
    name: str
    base_url: Annotated[str, matching(r"(?i)https?://.|\$\{", "should start with http(s)://")]
    description: str = ""
    apidoc: str = ""
    throttle: float = Field(default=60, gt=0)
    default_headers: dict[str, str | bool] = {}


class ResponseMap(Block):
    data: Expression | None = None
    next: Expression | None = None
    is_last: Expression | None = None
    has_more: Expression | None = None
    total: Expression | None = None


class Paging(Block):
    style: Literal["link", "link_header", "cursor", "offset", "page"]
    param: str | None = None
    first: int | None = None


class LoadParams(Block):
    separator: str | None = Field(default=None, min_length=1)
    header: int | None = Field(default=None, ge=0)
    skipfooter: int = Field(default=0, ge=0)
    encoding: str | None = None
    sheet: str | None = None
    member: str = "*"


class Preprocessor(Block):
    name: str
    type: str = "notebook"
    base: str = "notebooks"
    sheets: Any = None


class Source(Block):
    API: str
    endpoint: Annotated[str, matching("/", "should start with /")]
    type: str
    description: Annotated[str, matching(r"\s*\S", "cannot be blank")]
    format: Literal["json", "csv", "xlsx", "zip"] = "json"
    headers: dict[str, str | bool] = {}
    extract_params: dict[str, Annotated[Any, AfterValidator(_parameter)]] = {}
    response_map: ResponseMap = ResponseMap()
    paging: Paging | None = None
    load_params: LoadParams = LoadParams()
    preprocessor: Preprocessor | None = None


class Outline(Block):
    """The file's top levels. Each API and source is checked alone, so that errors name it."""

    APIs: dict[str, Any]
    domains: dict[Name, dict[Name, Any] | None]
