"""Builds the translator for a report's quotes, from the arguments of `Result.findings`."""

from toolkit.asking.translating import Translator
from toolkit.errors import ToolkitError
from toolkit.messages import Option, bare
from toolkit.models import Budget, Model
from toolkit.run import Run
from toolkit.tables import matching


def translator_for(
    run: Run,
    translate: str | Model | None,
    language: str | None,
    max_usd: float | Budget | None,
) -> Translator | None:
    """Return the `Translator` for the quotes in a run's brief, or None if `translate` is None."""
    if translate is None:
        if language:
            advice = Option("translate", "gpt-4.1-mini")
            raise ToolkitError(bare("language"), " needs a model to translate, as in ", advice, ".")
        return None
    analysis = run.analysis
    keeps_text = any(matching(column, run.kept) for column in analysis.columns)
    if not keeps_text and not analysis.preset.schema.has_quotes:
        raise ToolkitError(
            "There are no quotes to translate, because the text is not kept. Keep it with ",
            Option("passthrough", analysis.columns[:1]),
            ".",
        )
    return Translator(translate, language or analysis.language, run.store, run.run_id, max_usd)
