"""The JSON Schema validator for answers.

Import this module only when it is needed. With the packages that JupyterLab installs, jsonschema
takes longer to import than all the rest of Rowsight.
"""

import re
from datetime import datetime
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker

_DATETIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_FORMATS = FormatChecker(["date"])


@_FORMATS.checks("date-time", raises=ValueError)
def _is_datetime(text: object) -> bool:
    return not isinstance(text, str) or bool(_DATETIME.match(text) and datetime.fromisoformat(text))


def validator_of(json_schema: dict[str, Any]) -> Draft202012Validator:
    return Draft202012Validator(json_schema, format_checker=_FORMATS)
