"""Blank out the parts of an e-mail that are not the writer's message.

Every function returns a text of the same length, so that positions in it stay valid. quotequail
finds quoted and forwarded messages. Greetings and signatures have rules of our own, because the
reply parsers take a bulleted list, or any line that starts with "Thanks,", for a signature.
"""

import re

import quotequail

_HELLO = r"""
    hi|hiya|hello|hey|dear|greetings|good\ (?:morning|afternoon|evening|day)
  | to\ whom\ it\ may\ concern | hallo|guten\ (?:tag|morgen|abend)|sehr\ geehrte[rs]?|liebe[rs]
  | bonjour|bonsoir|madame|monsieur|chère|hola|buen[oa]s\ (?:días|tardes|noches)|estimad[oa]s?
  | ciao|buongiorno|buonasera|salve|gentile|olá|bom\ dia|boa\ (?:tarde|noite)|prezad[oa]s?
  | geachte|goedemiddag|goedemorgen|hej|dzień\ dobry|merhaba
  | здравствуйте|привет|добрый\ (?:день|вечер)|уважаем(?:ый|ая|ые) | [你您]好|こんにちは|안녕하세요
"""
_ADDRESSEE = r"""
    (?:mr|mrs|ms|dr)\.? | (?-i:[A-ZÀ-ÞА-Я][a-zß-ÿа-я]+(?:-\w+)?) | \[\w+\] | x{3,}
  | there|all|everyone|guys|folks|team|support|customer|services?|care|help\ ?desk|sirs?|madam
  | and|or|und|zusammen|equipo|señores
"""
_GREETING = re.compile(
    rf"^[ \t]*(?:{_HELLO})(?:[ /]+(?:{_ADDRESSEE})){{0,4}}[ ]*(?:[,，!！:.]+|[-–—]\s|\r?$)",
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)

# These phrases only ever close a letter.
_FAREWELL = r"""
    (?:(?:with\ )?(?:kind(?:est)?|best|warm(?:est)?|thanks\ (?:and|&))\ )?regards
  | (?:yours\ )?(?:sincerely|faithfully)(?:\ yours)? | yours\ truly | best\ wishes | all\ the\ best
  | (?:mit\ )?(?:freundliche|beste|viele|liebe|herzliche)n?\ gr(?:ü|ue)(?:ß|ss)en? | mfg
  | (?:bien\ )?cordialement | (?:un\ )?saludos?(?:\ cordiales)? | atentamente | cordialmente
  | (?:cordiali|distinti)\ saluti | atenciosamente | met\ vriendelijke\ groet(?:en)?
  | med\ v[eä]nliga?\ (?:hilsen|hälsningar?) | pozdrawiam | z\ poważaniem | saygılarımla
  | с\ уважением | 此致 | よろしくお願い(?:いた)?します
"""
# These may also stand in the middle of a message, so they count only above a name, or at the end.
_THANKS = r"""
    (?:many\ )?thanks(?:\ again|\ a\ lot|\ in\ advance)? | thank\ you(?:\ in\ advance)?
  | cheers | best(?=,) | danke | vielen\ dank | gru(?:ß|ss) | merci | (?:muchas\ )?gracias | grazie
  | obrigad[oa] | спасибо
"""
_NAME = r"(?-i:[A-ZÀ-ÞА-Я\[][\w.'’\]-]*(?:\ [A-ZÀ-ÞА-Я\[][\w.'’\]-]*){0,2})"
_SENTENCE_START = r"(?:^|(?<=[.!?])[ ])[ \t]*"
_LINE_END = r"[ \t]*\r?$"
# Up to six short lines that are no sentences, such as a job title and a company, and then the end.
_CONTACT_LINES = r"(?:\n\s*+(?:[^\s.!?]|[.](?=\S)|[ \t\r]){1,60}+){1,6}\s*+\Z"
_CONTACT_DETAIL = r"[@|]|www\.|\[(?:phone|email)\]|\d{3}[ -]?\d{4}"
_SIGNATURE = re.compile(
    rf"""{_SENTENCE_START}(?:{_FAREWELL})(?:[,.!。]?{_LINE_END}|,[ ]+(?!I\b)(?={_NAME}))
    | {_SENTENCE_START}(?:{_THANKS})(?:,\s++{_NAME}{_LINE_END}|,\s*+\Z)
    | ^[ \t]*(?:{_THANKS})[.!]?[ \t\r]*+\n\s*+{_NAME}{_LINE_END}
    | ^[ \t]*(?:{_THANKS})[,.!]?[ \t\r]*+(?=\s*\w+(?:\ \w+)?(?:,|{_LINE_END})){_CONTACT_LINES}
    | ^\r?\n{_NAME}\r?(?=[\s\S]{{0,200}}(?:{_CONTACT_DETAIL})){_CONTACT_LINES}
    | ^--[ ]\r?$ | ^--\r?\n(?={_NAME}{_LINE_END})""",
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_POSTSCRIPT = re.compile(r"^[ \t]*P\.? ?S\b.*(?:\n.*\S.*)*", re.MULTILINE)

_FOOTER = re.compile(
    rf"""{_SENTENCE_START}(?:
        (?:sent\ from\ (?:my|mail|outlook|yahoo)|get\ outlook\ for|enviado\ (?:desde\ mi|do\ meu)
          |envoyé\ (?:de|depuis)\ mon|inviato\ da|отправлено\ с)(?:\ [\w-]+){{1,4}}\.?{_LINE_END}
      | sent\ from\ my\ (?:iphone|ipad) | von\ meinem\ [\w ]{{3,30}}\ gesendet
      | please\ consider\ the\ environment\ before.*
      | (?:(?:confidentiality\ notice|disclaimer)\W{{1,3}})?
        (?:the\ (?:information|contents?)\ (?:contained\ )?(?:in|of)\ )?
        this\ (?:e-?mail|message|communication)\b[^.\n]{{0,80}}
        (?:confidential|privileged|intended\ (?:only|solely)).*(?:\n.*\S.*)*
    )""",
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)

# An export may have lost its line breaks, which quotequail needs. The time of day or the address
# tells a reply's header from a story such as "On Monday the bank wrote: ...".
_REPLY_HEADER = re.compile(
    r"""\b(?:On|Am|Le|El|Il|Em|Op|Den|W\ dniu)\ (?=.{0,30}\d)
    .{0,100}? (?:\d:\d\d|@|\[email\]) .{0,100}?
    \b(?:wrote|schrieb|a\ écrit|escribió|ha\ scritto|escreveu|schreef|skrev|napisał) [^\n:]{0,80}:
    | -{3,}\ ?Original\ Message\ ?-{3,}""",
    re.VERBOSE,
)
_MAY_QUOTE = re.compile(r":[ \t\r]*$|^[ \t]*(?:>|[-_]{3}|\*?[\w ]{1,12}:)", re.MULTILINE)
_LINES_SEARCHED = 120  # quotequail's time can grow with the square of their number
_QUOTED_LINES = re.compile(r"(?:^[ \t]*>.*\n?)+", re.MULTILINE)
# One or two quoted lines at the end are too few for quotequail.
_CLOSING_QUOTE = re.compile(r"^(?!>).*[^:\s]\s*?\n(?=(?:>.*+\s*+){1,2}\Z)", re.MULTILINE)
_ONLY_PASSES_ON = re.compile(r"\W*(?:(?:fyi|fwd?|(?:please )?see below)\W*)*", re.IGNORECASE)
_WRAPPED_LINE = re.compile(r"(?<=[^\n]{55}[\w,])[ \r]{0,2}\n(?=[a-z])")


def message_only(text: str) -> str:
    """Return an e-mail with everything but the writer's own message replaced by line breaks.

    That removes any quoted earlier message, greeting, signature and footer. The result has the same
    length, so positions in it stay valid. A text that has none of those parts is returned
    unchanged.
    """
    own = _without_formalities(_without_quoted_message(text))
    if _ONLY_PASSES_ON.fullmatch(own):  # then the message is the one that was forwarded
        own = _without_formalities(_forwarded_message(text))
    if own == text or not own.strip():
        return text
    return _WRAPPED_LINE.sub(lambda line_break: " " * len(line_break[0]), own)


def _without_quoted_message(text: str) -> str:
    start = _start_of_quoted_message(text)
    quoted = _QUOTED_LINES.search(text, start)
    # If the earlier message is marked line by line, the writer may answer below or within it.
    if quoted and text.count("\n", start, quoted.start()) < 6:
        text = _blank(text, start, quoted.start())
        return _QUOTED_LINES.sub(lambda lines: "\n" * len(lines[0]), text)
    return _blank(text, start, len(text))


def _start_of_quoted_message(text: str) -> int:
    """Return the position at which an e-mail starts to quote an earlier message.

    A header such as "On Monday at 9:00, Jo wrote:" counts as part of the quoted message. If nothing
    is quoted, this returns the length of the text.
    """
    starts = [len(text)]
    if header := _REPLY_HEADER.search(text):
        starts.append(header.start())
    if quote := _CLOSING_QUOTE.search(text):
        starts.append(quote.end())
    if parts := _email_parts(text):
        top = parts.get("text_top", "")
        end_of_top = text.find(top) + len(top)
        starts.append(len(text) - len(text[end_of_top:].lstrip()))
    return min(starts)


def _email_parts(text: str) -> dict[str, str]:
    """Split an e-mail into its own and its quoted parts with quotequail.

    Returns an empty dict if the text quotes no e-mail.
    """
    if "\n" not in text or not _MAY_QUOTE.search(text):
        return {}
    parts = quotequail.unwrap("\n".join(text.split("\n")[:_LINES_SEARCHED])) or {}
    has_address = re.search(r"@|\[email\]", parts.get("from", ""))
    # A form's "From: Paris" and "To: Rome" look like headers too, and ">" may mark a list.
    is_form = parts.get("type") == "forward" and not (has_address or "subject" in parts)
    is_list = parts.get("type") == "quote" and parts.get("text_top", "").endswith(":")
    return {} if is_form or is_list else parts


def _forwarded_message(text: str) -> str:
    """Return an e-mail with everything but the forwarded message's text replaced by line breaks."""
    first_line = _email_parts(text).get("text", "").partition("\n")[0]
    start = text.rfind(first_line) if first_line else 0
    return "\n" * start + _without_quoted_message(text[start:])


def _without_formalities(text: str) -> str:
    for pattern in (_GREETING, _FOOTER):
        text = pattern.sub(lambda match: "\n" * len(match[0]), text)
    first_word = len(text) - len(text.lstrip())
    signature = _SIGNATURE.search(text, first_word + 1)
    if not signature:
        return text
    if postscript := _POSTSCRIPT.search(text, signature.end()):
        return _blank(
            _blank(text, signature.start(), postscript.start()), postscript.end(), len(text)
        )
    return _blank(text, signature.start(), len(text))


def _blank(text: str, start: int, end: int) -> str:
    return text[:start] + "\n" * (end - start) + text[end:]
