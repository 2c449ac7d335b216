"""Removes placeholders for private details, such as "XXXX", which say nothing about a topic."""

import re

_KINDS = (
    "account|address|card|company|customer|date|e-?mail|iban|id|link|location|masked|name|number|"
    "org|organi[sz]ation|person|phone|redacted|removed|ssn|url|user"
)
_MASK = re.compile(
    rf"""(?<!\w)(?:
        (?:x{{2}}[/-]){{1,2}}(?:x{{2,4}}|\d{{2,4}}|year>)       # XX/XX/2019
      | x{{3,}}+(?:[-/]x{{2,}}+)*+\d{{0,4}} | (?-i:XX)          # XXXX, xxx-xx-1234
      | [*\#•█]{{3,}}+\d{{0,4}}                                 # ****1234
      | (?-i:(?:ORG|PERSON|NAME|LOC)_?\d{{1,6}}|REDACTED)       # PERSON_12
      | https?://\S+ | www\.\S+ | [\w.+-]{{1,64}}@[\w-]+\.[\w.-]+
    )(?!\w)
    | [\[<{{]{{1,2}}(?:\w{{1,12}}[ _])?(?:{_KINDS})(?:[ _]?(?:{_KINDS}|\d{{1,4}}))?[\]>}}]{{1,2}}
    """,
    re.VERBOSE | re.IGNORECASE,
)


def without_masks(text: str) -> str:
    """Remove links, e-mail addresses, and placeholders for private details from a text.

    The placeholders are those that redaction leaves behind, such as "XXXX" or "[phone]". Runs of
    white space become single spaces.
    """
    return " ".join(_MASK.sub(" ", text).split())
