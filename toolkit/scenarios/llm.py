"""The `llm` source: analyse every row, or ask one question about whole data sets."""

import re
import time
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from toolkit.analysis import Analysis, chat
from toolkit.config import Section, validated
from toolkit.errors import ToolkitError, within
from toolkit.models import Model
from toolkit.presets import Schema
from toolkit.scenarios.call import Connector, Function, Names, Prompts, Rows, StepCall, listed
from toolkit.scenarios.parameters import as_query_text
from toolkit.task import AnalysisOptions


class LlmSource(Connector, extra="allow"):
    """A source of type `llm`. Any other key in its file is a setting of the `Model`."""

    model: str = ""

    def model_post_init(self, context: Any) -> None:
        validated(Model, {"name": "any", **(self.model_extra or {})}, "The model")

    def model_with(self, written: str | dict[str, Any]) -> Model:
        """Return the source's model, with the settings of a step's query overriding its own."""
        settings = {"name": self.model, **(self.model_extra or {})}
        asked = written if isinstance(written, dict) else {"name": written}
        asked = {key: value for key, value in asked.items() if value not in ("", None)}
        if "api_key" in asked:
            raise ToolkitError("A step takes no api_key. Give it in the source, as ${NAME}.")
        if asked.get("base_url", settings.get("base_url")) != settings.get("base_url"):
            # Never send the source's key to another address.
            settings.pop("api_key", None)
        model = validated(Model, settings | asked, "The model")
        model.key()
        return model


class Analyze(Function, AnalysisOptions):
    """The `analyze` step, which runs an analysis on every row of its input.

    Options that are given beside a saved `analysis` replace its settings.
    """

    target_data: Names
    model: str | dict[str, Any] = ""
    allow_partial: bool = False

    def prepare(self, call: StepCall) -> Analysis:
        saved = Analysis.load(call.path(self.analysis)) if self.analysis else None
        if not (saved or self.columns):
            raise ToolkitError("The query needs 'columns', or a saved 'analysis'.")
        preset = self.chosen_preset(call.path) or (saved and saved.preset)
        if not preset:
            raise ToolkitError("The query needs a 'preset', a 'codebook' or a saved 'analysis'.")
        given = self.analysis_settings()
        given["preset"] = replace(preset, prompt=_with_prompts([preset.prompt], call.prompts))
        if self.model or not saved:
            given["model"] = call.source.model_with(self.model)
        elif not saved.model.is_local:  # A saved local model stays, so that no rows are sent out.
            given["model"] = call.source.model_with(saved.model.to_dict())
        return replace(saved, **given) if saved else Analysis(**given)

    def run(self, call: StepCall) -> Rows:
        if not (table := call.rows()):
            return Rows()
        if self.max_usd is None:
            result = self._run_job(call, table, None)
        else:
            with call.spending.lock:
                spent = call.spending.spent
                note = f"The step's earlier calls spent ${spent:.4f} of its ${self.max_usd:g}"
                with within(note) if spent else nullcontext():
                    result = self._run_job(call, table, max(0, self.max_usd - spent))
        failed = result.frame[result.frame["status"] == "error"]
        if len(failed) and not self.allow_partial:
            raise ToolkitError(
                f"{len(failed):,} of {len(result.frame):,} rows have no answer. The first: "
                f"{failed['error'].iloc[0]} Run again to ask for only those, or set allow_partial."
            )
        rows = Rows.of(result.final)
        rows.results.append(result)
        return rows

    def _run_job(self, call: StepCall, table: Rows, max_usd: float | None) -> Any:
        call.context.raise_if_stopped()
        job = self.prepare(call).start(table.frame(), max_usd=max_usd)
        while (now := job.progress).state == "running":
            call.report(f"{now.total - now.pending:,} of {now.total:,} answered")
            if call.context.stopping.is_set():
                job.cancel()
            time.sleep(0.05)
        call.spending.spent += job.progress.usage.cost_usd or 0
        call.keep_result(job.wait())
        return job.result()


class DataSet(Section):
    data_name: str
    representation_type: Literal["markdown", "json"] = "markdown"

    def shown(self, call: StepCall) -> str:
        rows = call.data[self.data_name]
        text = (
            as_query_text(rows, indent=2) if self.representation_type == "json" else _markdown(rows)
        )
        return _with_prompts([text], call.context.prompts.get(self.data_name, Prompts()))


class Chat(Function):
    main_prompt: str
    model: str | dict[str, Any] = ""
    data_for_analysis: list[DataSet] = Field(default=[])
    expected_json: dict[str, Any] | None = None

    def needs(self, known: Collection[str]) -> list[str]:
        written = (entry for entry in listed(self.data_for_analysis) if not isinstance(entry, str))
        return [validated(DataSet, entry, "data_for_analysis").data_name for entry in written]

    def prepare(self, call: StepCall) -> None:
        call.source.model_with(self.model)
        if self.expected_json is not None:
            Schema(self.expected_json)

    def run(self, call: StepCall) -> Rows:
        shown = [entry.shown(call) for entry in self.data_for_analysis]
        data = _with_prompts(shown, call.context.prompts.get(None, Prompts()))
        prompt = _with_prompts([data, self.main_prompt], Prompts())
        model = call.source.model_with(self.model)
        reply = chat(model, prompt, self.expected_json, cancel=call.context.stopping)
        return Rows([reply if isinstance(reply, dict) else {"reply": reply}])


def _with_prompts(parts: Iterable[str], prompts: Prompts) -> str:
    paragraphs = [prompts.preprompt, *parts, prompts.postprompt]
    return "\n\n".join(text.strip("\n") for text in paragraphs if text.strip())


def _markdown(rows: Rows) -> str:
    if not rows.columns:
        return "(no rows)"
    body = [[row.get(name) for name in rows.columns] for row in rows]
    lines: list[list[Any]] = [rows.columns, ["---"] * len(rows.columns), *body]
    return "\n".join(f"| {' | '.join(map(_markdown_cell, line))} |" for line in lines)


def _markdown_cell(cell: Any) -> str:
    text = "" if cell is None else re.sub(r"[\\|]", r"\\\g<0>", as_query_text(cell))
    return "<br>".join(text.splitlines())
