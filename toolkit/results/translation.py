"""The translator for a brief, from the arguments of `findings`."""

from collections.abc import Sequence

from toolkit.asking.translating import Translator
from toolkit.errors import ToolkitError
from toolkit.messages import Option, bare
from toolkit.models import Budget, Model
from toolkit.run import Run


def translator_for(
    runs: Sequence[Run],
    translate: str | Model | None,
    language: str | None,
    max_usd: float | Budget | None,
) -> Translator | None:
    """The translator of these runs' quotes. None if no model is named."""
    if translate is None:
        if language:
            advice = Option("translate", "gpt-4.1-mini")
            raise ToolkitError(bare("language"), " needs a model to translate, as in ", advice, ".")
        return None
    language = language or next((r.analysis.language for r in runs if r.analysis.language), None)
    return Translator(translate, language, runs[0].store, [run.run_id for run in runs], max_usd)
