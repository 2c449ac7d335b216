"""The types of source, and the steps that read files, APIs and searches or transform rows."""

import inspect
import re
import ssl
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any
from urllib.parse import quote

import httpx2
import pandas as pd
from pydantic import Field, create_model

from toolkit import sources, transforms
from toolkit.config import Whole, choose, scrub
from toolkit.errors import ToolkitError, within
from toolkit.network import NO_PROXY_FOR_LOOPBACK
from toolkit.scenarios.call import Connector, Function, Names, Row, Rows, StepCall, listed
from toolkit.scenarios.databases import DuckDbQuery, SqliteQuery, SqlQuery, SqlSource
from toolkit.scenarios.injection import escaped, fill, parts_of, plain
from toolkit.scenarios.llm import Analyze, Chat, LlmSource
from toolkit.tables import plain_values, read_table, to_dates, unique_names

SEARCH_TIMEOUT = 300
_FILE_OPTIONS = ("map_file", "data_path", "regex_yml_path", "scriptpath")
_READING: dict[str, Any] = {
    name: (option.annotation, option.default)
    for name, option in list(inspect.signature(read_table, eval_str=True).parameters.items())[1:]
}


class FileSource(Connector):
    root: str


class ReadFile(Function):
    path: str

    @classmethod
    def fill(cls, query: dict[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
        parts = parts_of(fill(query.get("path"), parameters))
        for part in parts if len(parts) > 1 else []:
            if not isinstance(part, str) and re.search("[*?]", part.text):
                raise ToolkitError(
                    f"{part.text!r} has a wildcard, so it would match other files. "
                    "If you mean that, give the placeholder the type x."
                )
        return super().fill(query, parameters)

    def prepare(self, call: StepCall) -> list[Path]:
        root = call.path(call.source.root).resolve()
        # Check the path by Windows' rules, and before touching it: merely looking up a network path
        # sends a request.
        path = PureWindowsPath(self.path)
        if not (path.anchor or ".." in path.parts or "\0" in self.path):
            files = [root.joinpath(*path.parts)]
            if re.search("[*?]", self.path):
                found = root.glob(path.as_posix().replace("[", "[[]"))
                # Excel keeps a lock file, ~$name.xlsx, beside each workbook that is open.
                files = sorted(f for f in found if f.is_file() and not re.match(r"\.|~\$", f.name))
            if all(file.resolve().is_relative_to(root) for file in files):
                return files
        raise ToolkitError(f"{self.path!r} is not a path under the source's root, {root}.")

    def run(self, call: StepCall) -> Rows:
        root = call.path(call.source.root).resolve()
        options = self.model_dump(exclude={"path"})
        tables = {
            file.relative_to(root).as_posix(): read_table(file, **options)
            for file in self.prepare(call)
        }
        if not tables:
            raise ToolkitError(f"No file under {root} matches {self.path!r}.")
        return _stacked(tables) if re.search("[*?]", self.path) else Rows.of(*tables.values())


def _stacked(tables: dict[str, pd.DataFrame]) -> Rows:
    """Concatenate the tables of several files, adding a column that names each row's file.

    The files must have the same columns. If a column is text in one file, its numbers in the other
    files become text too.
    """
    first, model = next(iter(tables.items()))
    for file, table in tables.items():
        if odd := sorted({*model} ^ {*table}, key=str):
            raise ToolkitError(
                f"The files must have the same columns, but only one of {first} and {file} has the "
                f"column {odd[0]!r}."
            )
    columns = [table[name] for table in tables.values() for name in table]
    dated = {column.name for column in columns if column.dtype.kind == "M"}
    worded = {column.name for column in columns if column.dtype == "str" and column.count()}
    for file, table in tables.items():
        for name in dated:
            # Raise an error if this file's dates are ambiguous, like 03/02, and so were left as
            # text.
            with within(file):
                to_dates(table[name], bad_as_blank=True)
        for name in worded:
            # If one file has text such as 01234, then 12345 in another file is text too.
            if table[name].dtype.kind in "if":
                table[name] = [None if n is None else str(n) for n in plain_values(table[name])]
    *_, origin = unique_names([*model.columns, "source_file"])
    return Rows(row | {origin: file} for file, table in tables.items() for row in Rows.of(table))


class ApiSource(Connector):
    config: str


class ReadApi(Function):
    source: str
    params: dict[str, Any] = Field(default={})

    def prepare(self, call: StepCall) -> None:
        choose("API source", self.source, sources.load(call.path(call.source.config)).sources)

    def run(self, call: StepCall) -> Rows:
        if empty := [name for name, value in self.params.items() if value is None]:
            raise ToolkitError(
                f"The parameter {empty[0]!r} is empty, so it would not filter the API's rows. "
                "Give it a value, or remove it from the step's params."
            )
        with tempfile.TemporaryDirectory(prefix="rowsight-") as pages:
            catalog = sources.load(call.path(call.source.config), folder=pages)
            return Rows.of(catalog.read(self.source, self.params))


class TransformSource(Connector):
    allow_scripts: bool = False


class Transform(Function):
    target_data: Names
    transforms: list[dict[str, Any]]

    def run(self, call: StepCall) -> Rows:
        entries = [
            entry
            | {key: str(call.path(str(entry[key]))) for key in _FILE_OPTIONS if entry.get(key)}
            for entry in self.transforms
        ]
        out = transforms.apply(call.rows(), entries, allow_scripts=call.source.allow_scripts)
        return Rows(out.records)

    prepare = run


class NestedScenario(Function):
    scenario_name: str
    result_data_name: str
    parameters: dict[str, Any] = Field(default={})

    def prepare(self, call: StepCall) -> Callable[[], Rows]:
        context = call.context
        return context.nest(self.scenario_name, self.parameters, self.result_data_name, context)

    def run(self, call: StepCall) -> Rows:
        return self.prepare(call)()


class SearchSource(Connector):
    """Elasticsearch or OpenSearch, which share the search API that is used here."""

    url: str
    username: str = ""
    password: str = ""
    api_key: str = ""
    verify_certs: bool = True
    ca_certs: str = ""

    def client(self, call: StepCall) -> httpx2.Client:
        verify: ssl.SSLContext | bool = self.verify_certs
        if verify and self.ca_certs:
            verify = ssl.create_default_context(cafile=call.path(self.ca_certs))
        return httpx2.Client(
            base_url=self.url,
            auth=(self.username, self.password) if self.username else None,
            headers={"authorization": f"ApiKey {self.api_key}"} if self.api_key else {},
            verify=verify,
            timeout=SEARCH_TIMEOUT,
            mounts=NO_PROXY_FOR_LOOPBACK,
        )


class Search(Function):
    index: Names
    query: dict[str, Any]
    fields: list[Any] = Field(default=["*"])
    sort: Any = None
    size: Annotated[Whole, Field(ge=1)] = 1000

    @classmethod
    def fill(cls, query: dict[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
        return dict(plain(_escape(fill(query, parameters))))

    def run(self, call: StepCall) -> Rows:
        if not (joined := ",".join(self.index)).strip("."):
            raise ToolkitError(f"{joined!r} is not the name of an index.")
        body = self.model_dump(exclude={"index"}, exclude_none=True) | {"track_total_hits": True}
        body["_source"] = [one["field"] if isinstance(one, dict) else one for one in self.fields]
        with call.source.client(call) as client:
            return Rows(map(_row, _hits(call, client, f"{quote(joined, safe=',*')}/_search", body)))


def _hits(call: StepCall, client: httpx2.Client, path: str, body: dict[str, Any]) -> Iterator[Any]:
    page = _ask(client, path, body)
    total, count = page.get("total") or 0, 0
    while True:
        yield from page["hits"]
        count += len(page["hits"])
        if len(page["hits"]) < body["size"] or not (last := page["hits"][-1].get("sort")):
            break
        if last == body.get("search_after"):
            raise ToolkitError("The server sent the same page twice. Check the query's sort.")
        call.context.raise_if_stopped()
        body = body | {"search_after": last, "track_total_hits": False}
        page = _ask(client, path, body)
    if count < (total := total["value"] if isinstance(total, dict) else total):
        raise ToolkitError(
            f"Only {count:,} of {total:,} hits could be paged through. Give the query a sort "
            "that ends with a field that no two documents share."
        )


def _ask(client: httpx2.Client, path: str, body: dict[str, Any]) -> dict[str, Any]:
    try:
        response = client.post(path, json=body)
    except httpx2.TransportError as error:
        raise ToolkitError(f"Cannot reach {client.base_url}: {error}. Check the source.") from None
    if not response.is_success:
        excerpt = " ".join(scrub(response.text).split())[:500]
        raise ToolkitError(f"The search was answered with HTTP {response.status_code}: {excerpt}")
    answer = response.json()
    if answer.get("timed_out") or answer.get("_shards", {}).get("failed"):
        raise ToolkitError("The search timed out or failed on some shards. Try again.")
    return dict(answer["hits"])


def _row(hit: dict[str, Any]) -> Row:
    """Turn one hit of an Elasticsearch or OpenSearch response into a row.

    Values are taken from the hit's `fields`. Text that was too long to index (see the mapping
    option `ignore_above`) is missing there, so it is taken from `_source`.
    """
    fields = dict(hit.get("fields", {}))
    for name, ignored in hit.get("ignored_field_values", {}).items():
        fields[name] = fields.get(name, []) + ignored
    for name, value in sources.flatten(hit.get("_source", {})).items():
        texts = listed(value)
        is_part = any(name.startswith(f"{whole}.") for whole in fields)
        is_text = all(isinstance(text, str) for text in texts)
        if is_text and not is_part and len(texts) > len(fields.get(name, [])):
            fields[name] = texts
    unwrapped = {k: v[0] if isinstance(v, list) and len(v) == 1 else v for k, v in fields.items()}
    return {"_id": hit["_id"]} | unwrapped


def _one_index(value: str) -> str:
    # Percent-encoding would not help, since the server decodes the path first.
    if re.search("[*,:]|^_all$|^$", value):
        raise ToolkitError(
            f"{value!r} would search other indexes. "
            "If you mean that, give the placeholder the type x."
        )
    return value


def _escape(node: Any, parent: str = "", key: str = "") -> Any:
    """Return a copy of a search query in which the user's parameter values are escaped.

    Only index names, query strings and scripts need this, since each has a syntax of its own. The
    function is recursive: `node` is the part of the query found under `key`, and `parent` is the
    key one level above.
    """
    if isinstance(node, list):
        return [_escape(item, parent, key) if key == "index" else _escape(item) for item in node]
    if isinstance(node, dict):
        return {name: _escape(value, key, name) for name, value in node.items()}
    match node, parent, key:
        case str(), "", "index":
            return escaped(node, _one_index)
        case str(), "query_string" | "simple_query_string", "query":
            return escaped(node, _one_term)
        case (str(), "script", "source") | (str(), _, "script"):
            return escaped(node, _in_script)
    return node


def _in_script(value: str) -> str:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        raise ToolkitError(f"{value!r} would be run as code. Pass it in the script's params.")
    return value


def _one_term(value: str) -> str:
    if not value or value.startswith(("<", ">")):
        raise ToolkitError(
            f"{value!r} cannot be put safely into a query_string. Use a term or match query."
        )
    return re.sub(r'[-+=&|!(){}\[\]^"~*?:\\/\s]|^(?=(?:AND|OR|NOT|TO)$)', r"\\\g<0>", value)


_READ_FILE = create_model("ReadTable", __base__=ReadFile, **_READING)
TYPES: dict[str, tuple[type[Connector], dict[str, type[Function]]]] = {
    "file": (FileSource, {"read": _READ_FILE}),
    "api": (ApiSource, {"read": ReadApi}),
    "sql": (SqlSource, {"query": SqlQuery}),
    "duckdb": (Connector, {"query": DuckDbQuery}),
    "sqlite3_in_memory": (Connector, {"query": SqliteQuery}),
    "elastic": (SearchSource, {"generic_query": Search}),
    "opensearch": (SearchSource, {"generic_query": Search}),
    "transform": (TransformSource, {"apply": Transform}),
    "llm": (LlmSource, {"analyze": Analyze, "chat": Chat}),
    "scenario": (Connector, {"local_scenario": NestedScenario}),
}
