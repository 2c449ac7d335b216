"""Translates the respondents' quotes that are shown in a report of a run's findings."""

from toolkit.asking.asker import Asker, converse
from toolkit.asking.chunks import Chunker, ListJob, Query
from toolkit.digests import key_of
from toolkit.errors import ToolkitError, warn
from toolkit.messages import Option, bare
from toolkit.models import Budget, Meter, Model
from toolkit.recipe import MATCHER, checked_language
from toolkit.redact import redact
from toolkit.store import Store

_INSTRUCTIONS = (
    "Translate the `quote` into the language named in `into`. It is something that a customer or a "
    "respondent wrote. Keep its meaning, its tone and its strength, and add nothing. Keep names, "
    "numbers and anything in square brackets as they are. If it is already in that language, copy "
    "it unchanged."
)
_FIELDS = {"translation": {"type": "string", "max_length": 1000}}


class Translator:
    """A callable that translates a list of respondents' quotes with a language model.

    It returns one string for each quote: the translation, or "" if the quote is already in that
    language or could not be translated. Contact details are masked before a quote is sent. A
    failure gives a warning and no error, so that the report is still made.

    Args:
        model: The language model that translates.
        language: The language to translate into. By default, English.
        store: The store that caches the translations.
        run_id: The id of the run that the quotes come from. Erasing that run also erases the cached
            translations.
        max_usd: The most to spend on all the quotes, in US dollars.
    """

    def __init__(
        self,
        model: str | Model,
        language: str | None,
        store: Store,
        run_id: str,
        max_usd: float | Budget | None = None,
    ) -> None:
        self.model, self.language = (
            _translating_model(model),
            checked_language(language) or "English",
        )
        self._store, self._run_id = store, run_id
        self._meter = Meter(self.model, max_usd)

    def __call__(self, quotes: list[str]) -> list[str]:
        masked = [redact(quote) for quote in quotes]
        # One quote a request: each is then paid for once, whichever briefs it appears in.
        job = ListJob("translate", list(dict.fromkeys(masked)), str, self._query, most_items=1)

        async def translate(asker: Asker) -> dict[str, str]:
            answers = await Chunker(self.model, asker).ask(job)
            return {quote: " ".join(answer["translation"].split()) for (quote,), answer in answers}

        try:
            with self._store.for_other_work({key_of(self._run_id)}) as store:
                found = converse(self.model, store, translate, self._meter)
        except ToolkitError as error:
            warn("The quotes are not translated. ", error)
            return [""] * len(quotes)
        pairs = ((quote, found.get(quote, quote)) for quote in masked)
        return ["" if _letters(quote) == _letters(text) else text for quote, text in pairs]

    def _query(self, quotes: list[str]) -> Query:
        data = {"quote": quotes[0], "into": self.language}
        return Query(_INSTRUCTIONS, _FIELDS, data, self.language)


def _translating_model(given: object) -> Model:
    if not isinstance(given, str | Model):
        example = Option("translate", "gpt-4.1-mini")
        raise ToolkitError(bare("translate"), " must name a language model, as in ", example, ".")
    model = Model(given) if isinstance(given, str) else given
    if model.is_local and model.name in (MATCHER, "local"):
        reason = "is not a language model" if model.name == MATCHER else "knows only English"
        raise ToolkitError(
            f"{model.name} {reason}, so it cannot translate. Use ",
            Option("translate", "local:large"),
            " or a hosted model.",
        )
    model.key()
    return model


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
