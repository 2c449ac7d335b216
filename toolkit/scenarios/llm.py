"""The `llm` source: an analysis of every row, or one question about whole data sets."""

import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from toolkit.analysis import Analysis, chat
from toolkit.errors import ToolkitError
from toolkit.models import Model
from toolkit.presets import Preset, Schema, load_preset
from toolkit.scenarios.call import TARGET_DATA, Call, Function, Prompts, SourceType, targets
from toolkit.scenarios.injection import plain
from toolkit.scenarios.parameters import as_json, as_text
from toolkit.scenarios.rows import Rows
from toolkit.scenarios.shapes import Shape, choose

_MODEL: dict[str, Any] = {
    "base_url": str,
    "temperature": (int, float),
    "max_tokens": int,
    "timeout": (int, float),
    "concurrency": int,
    "prices": list,
}
_ASKED_MODEL = Shape(optional={"name": str, **_MODEL})
_ANALYSIS: dict[str, Any] = {"passthrough": (str, list), "group_by": (str, list), "language": str}
_ANALYSIS |= {"redact": (str, list), "max_group_rows": int}
_DATA_SET = Shape({"data_name": str}, {"representation_type": str})


def _model(call: Call) -> Model:
    """The source's settings, with the query's laid over them."""
    settings = dict(call.settings)
    settings["name"] = settings.pop("model", "")
    written = call.query.get("model")
    asked = _ASKED_MODEL.check(written) if isinstance(written, dict) else {"name": written}
    asked = {key: value for key, value in asked.items() if value not in ("", None)}
    if asked.get("base_url", settings.get("base_url")) != settings.get("base_url"):
        # The source's key is for the source's address alone.
        settings.pop("api_key", None)
    model = Model(**settings | asked)
    model.key()
    return model


def _preset(call: Call) -> Preset:
    written = call.query["preset"]
    if isinstance(written, dict):
        preset = Preset.from_dict(written)
    else:
        preset = load_preset(call.path(written) if Path(written).suffix else written)
    return replace(preset, prompt=_paragraphs(_framed([preset.prompt], call.prompts)))


def _recipe(call: Call) -> Analysis:
    fields = {key: call.query[key] for key in ["columns", *_ANALYSIS] if key in call.query}
    return Analysis(preset=_preset(call), model=_model(call), **fields)


def _analyze(call: Call) -> Rows:
    if not (rows := call.rows()):
        return Rows()
    job = _recipe(call).start(rows.frame(), max_usd=call.query.get("max_usd"))
    while (now := job.progress).state == "running":
        call.report(f"{now.total - now.pending:,} of {now.total:,} answered")
        if call.context.stopping.is_set():
            job.cancel()
        time.sleep(0.05)
    frame = job.result().frame
    failed = frame[frame["status"] == "error"]
    if len(failed) and not call.query.get("allow_partial"):
        raise ToolkitError(
            f"{len(failed):,} of {len(frame):,} rows have no answer. The first: "
            f"{failed['error'].iloc[0]} Run again to ask for only those, or set allow_partial."
        )
    return Rows.of(frame)


def _chat(call: Call) -> Rows:
    framed = _framed(_data_sets(call), call.context.prompts)
    prompt = _paragraphs([*framed, call.query["main_prompt"]])
    reply = chat(_model(call), prompt, call.query.get("expected_json"))
    return Rows([reply if isinstance(reply, dict) else {"reply": reply}])


def _rehearse_chat(call: Call) -> None:
    _model(call)
    if "expected_json" in call.query:
        Schema(call.query["expected_json"])


def _data_sets(call: Call) -> Iterator[str]:
    for name, representation in _listed(call.query):
        shown = _REPRESENTATIONS[representation](call.data[name])
        yield from _framed([shown], call.context.prompts_by_data.get(name, {}))


def _listed(query: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    listed = query.get("data_for_analysis", [])
    for entry in map(_DATA_SET.check, plain(listed) if isinstance(listed, list) else []):
        representation = entry.get("representation_type", "markdown")
        choose("representation_type", representation, _REPRESENTATIONS)
        yield entry["data_name"], representation


def _chat_needs(query: Mapping[str, Any], known: Collection[str]) -> list[str]:
    return [name for name, _ in _listed(query)]


def _framed(parts: Iterable[str], prompts: Prompts) -> list[str]:
    return [prompts.get("preprompt", ""), *parts, prompts.get("postprompt", "")]


def _paragraphs(parts: Iterable[str]) -> str:
    return "\n\n".join(part.strip("\n") for part in parts if part and part.strip())


def _markdown(rows: Rows) -> str:
    if not rows.columns:
        return "(no rows)"
    body = [[row.get(name) for name in rows.columns] for row in rows]
    lines: list[list[Any]] = [rows.columns, ["---"] * len(rows.columns), *body]
    return "\n".join(f"| {' | '.join(map(_markdown_cell, line))} |" for line in lines)


def _markdown_cell(cell: Any) -> str:
    text = "" if cell is None else re.sub(r"[\\|]", r"\\\g<0>", as_text(cell))
    return "<br>".join(text.splitlines())


def _json(rows: Rows) -> str:
    return as_json(rows, indent=2)


_REPRESENTATIONS = {"markdown": _markdown, "json": _json}
_ANALYZE = Shape(
    {**TARGET_DATA, "preset": (str, dict), "columns": (str, list)},
    {**_ANALYSIS, "model": (str, dict), "allow_partial": bool, "max_usd": (int, float)},
)
_CHAT = Shape(
    {"main_prompt": str}, {"model": (str, dict), "data_for_analysis": list, "expected_json": dict}
)
LLM = SourceType(
    Shape(optional={**_MODEL, "model": str, "api_key": str}),
    {
        "analyze": Function(_analyze, _ANALYZE, targets, _recipe),
        "chat": Function(_chat, _CHAT, _chat_needs, _rehearse_chat),
    },
)
