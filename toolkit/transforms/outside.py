"""Transformers that use an outside resource: an IP database, user-agent rules or a program."""

import base64
import subprocess
from collections.abc import Callable
from dataclasses import astuple
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal
from urllib.parse import unquote_to_bytes

from toolkit.errors import check_number, needs_extra
from toolkit.transforms.convert import to_text
from toolkit.transforms.records import Field, Record
from toolkit.transforms.registry import Key, Option, Step, transformer

_ALWAYS = ("Country", "Region", "City", "Isp")
# The fields that each kind of database has, keyed by a word in the name of that kind.
_OFFERED = {
    "Enterprise": _ALWAYS,
    "City": ("Country", "Region", "City"),
    "Location": ("Country", "Region", "City"),
    "Country": ("Country",),
    "ISP": ("Isp",),
    "ASN": ("Isp",),
}
_AGENT_FIELDS = {
    "user_agent": ("UA_Family", "UA_Major", "UA_Minor", "UA_Patch"),
    "os": ("UA_OS_Family", "UA_OS_Major", "UA_OS_Minor", "UA_OS_Patch", "UA_OS_PatchMinor"),
    "device": ("UA_Device_Family", "UA_Device_Brand", "UA_Device_Model"),
}
_ON = (True, "true")
# The rules are regular expressions, which can be very slow on long text.
MAX_AGENT_LENGTH = 2_000

Switch = Literal[True, False, "true", "false"]


@transformer("IP", sample={"key": "ip", "data_path": "GeoLite2-City.mmdb", "language": "en"})
def locate_ip(
    key: Key,
    data_path: Annotated[str, "A MaxMind `.mmdb` file: City, Country, Enterprise, ISP or ASN."],
    language: Annotated[str, "The language of place names, such as `en` or `ru`."] = "zh-CN",
    key_as_prefix: Annotated[bool, "Write `ip_Country` and so on, for a key `ip`."] = False,
    transform_at: Annotated[Literal["local", "server"], "`server` turns the entry off."] = "local",
) -> Step:
    """Write `Country`, `Region`, `City` and `Isp` beside an IPv4 or IPv6 address (`N/A` if this
    kind of database has none) and, where known, `CountryCode`, `Latitude`, `Longitude` and
    `DistrictCode`. A name that is taken gets the key's name as a prefix.
    """
    if transform_at == "server":
        return lambda record: None
    source, (database, offered) = Field(key), _open_database(data_path)

    def step(record: Record) -> None:
        holder, name, address = source.text(record)
        facts = _place(database.get(ip_address(address.strip())) or {}, language)
        for fact, value in (facts | {one: "N/A" for one in _ALWAYS if one not in offered}).items():
            column = f"{name}_{fact}" if key_as_prefix else fact
            while column in holder:
                column = f"{name}_{column}"
            holder[column] = value

    return step


def _open_database(path: str) -> tuple[Any, set[str]]:
    with needs_extra("pipelines"):
        import maxminddb
    try:
        database = maxminddb.open_database(Path(path).expanduser())
    except (OSError, ValueError, maxminddb.InvalidDatabaseError) as error:
        raise ValueError(f"Cannot read {path} as a MaxMind .mmdb database: {error}") from error
    kind = database.metadata().database_type
    offered = {fact for word, facts in _OFFERED.items() if word in kind for fact in facts}
    if not offered:
        raise ValueError(f"{path} is a {kind} database. Use one of: {', '.join(_OFFERED)}.")
    return database, offered


def _place(found: Record, language: str) -> dict[str, str]:
    country, location = found.get("country", {}), found.get("location", {})
    region = regions[0] if len(regions := found.get("subdivisions", [])) == 1 else {}
    network = found.get("traits", found)
    facts = {
        "Country": country.get("names", {}).get(language),
        "Region": region.get("names", {}).get(language),
        "City": found.get("city", {}).get("names", {}).get(language),
        "Isp": network.get("isp") or network.get("autonomous_system_organization"),
        "CountryCode": country.get("iso_code"),
        "Latitude": location.get("latitude"),
        "Longitude": location.get("longitude"),
        "DistrictCode": region.get("iso_code"),
    }
    return {fact: to_text(one) for fact, one in facts.items() if one is not None or fact in _ALWAYS}


@transformer("UserAgent", sample={"key": "user_agent", "device": False})
def user_agent(
    key: Key,
    regex_yml_path: Annotated[str, "A ua-parser rules file to use for the built-in rules."] = "",
    agent: Annotated[Switch, "Write `UA_Family`, `UA_Major`, `UA_Minor`, `UA_Patch`."] = True,
    os: Annotated[Switch, "Write the same as `UA_OS_...`, and `UA_OS_PatchMinor`."] = True,
    device: Annotated[Switch, "Write `UA_Device_Family`, `..._Brand`, `..._Model`."] = True,
    memory_cache: Annotated[Switch, "Remember recent user agents, for speed."] = True,
) -> Step:
    """Write the browser, system and device beside a user agent. An unknown family is `Other`."""
    source, parse = Field(key), _agent_parser(regex_yml_path)
    parts = [part for part, on in zip(_AGENT_FIELDS, (agent, os, device), strict=True) if on in _ON]

    @lru_cache(maxsize=10_000 if memory_cache in _ON else 0)
    def describe(text: str) -> dict[str, str]:
        found = parse(text).with_defaults()
        return {
            name: value
            for part in parts
            for name, value in zip(_AGENT_FIELDS[part], astuple(getattr(found, part)), strict=False)
            if value
        }

    def step(record: Record) -> None:
        holder, _, text = source.text(record)
        if not 0 < len(text.strip()) <= MAX_AGENT_LENGTH:
            raise ValueError(f"{key!r} is empty, or longer than {MAX_AGENT_LENGTH:,} characters")
        holder.update(describe(text.strip()))

    return step


def _agent_parser(rules: str) -> Callable[[str], Any]:
    with needs_extra("pipelines"):
        import ua_parser.loaders
    if not rules:
        return ua_parser.parse
    try:
        matchers = ua_parser.loaders.load_yaml(Path(rules).expanduser())  # type: ignore[misc]
    except Exception as error:  # The loader checks nothing, so a bad file can raise anything.
        raise ValueError(f"Cannot read {rules} as ua-parser rules: {error!r}") from error
    return ua_parser.Parser(ua_parser.BasicResolver(matchers)).parse


@transformer(
    "script", sample={"key": "text", "new": "words", "interpreter": "python", "scriptpath": "n.py"}
)
def run_script(
    new: Annotated[str, "The path for the output. A failure is written to `<new>_error`."],
    key: Annotated[str, "The paths of the text arguments, separated by commas."] = "",
    interprepter: Annotated[str, Option("The program to run.", alias="interpreter")] = "bash",
    scriptpath: Annotated[str, "The script's file."] = "",
    script: Annotated[str, "The script itself, percent-encoded, then in URL-safe base64."] = "",
    timeout: Annotated[float, "The seconds that one run may take."] = 30,
) -> Step:
    """Run `interpreter script arguments...` for each record, with no shell, and keep its standard
    output. It needs `allow_scripts=True`.
    """
    code = _decode(script)
    file = Path(scriptpath).expanduser().resolve()
    if not (script or file.is_file()):
        raise ValueError(f"Give a 'script', or a 'scriptpath' that is a file, not {scriptpath!r}.")
    arguments, target, failure = Field.listed(key), Field(new), Field(f"{new}_error")
    check_number("The timeout", timeout, least=0.01)

    def step(record: Record) -> None:
        values = [argument.text(record)[2] for argument in arguments]
        try:
            with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                (inline := Path(folder, "script")).write_bytes(code)
                output = _run([interprepter, str(inline if script else file), *values], timeout)
        except ValueError as error:
            failure.write(record, str(error))
            raise
        target.write(record, output)

    return step


def _decode(script: str) -> bytes:
    try:
        return unquote_to_bytes(base64.b64decode(script, altchars="-_", validate=True))
    except ValueError as error:
        raise ValueError(
            "The 'script' must be percent-encoded and then in URL-safe base64. "
            "For plain text, save it in a file and give 'scriptpath'."
        ) from error


def _run(command: list[str], timeout: float) -> str:
    try:
        run = subprocess.run(command, input=b"", capture_output=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise ValueError(f"the script timed out after {timeout:g} s") from None
    except OSError as error:
        raise ValueError(f"cannot start {command[0]!r}: {error.strerror}") from error
    if run.returncode:
        complaint = run.stderr.decode("utf-8", "replace").strip()[-500:]
        raise ValueError(f"the script ended with status {run.returncode}. {complaint}".strip())
    return run.stdout.decode("utf-8")
