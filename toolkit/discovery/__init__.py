"""`discover`: find the themes in a table's text, and return them as a codebook."""

import threading
from collections.abc import Callable
from dataclasses import replace

from toolkit.asking import Asker, Estimate, Plan, Table, converse, make_plan
from toolkit.asking.estimate import estimate_calls
from toolkit.codebook import Code, Codebook
from toolkit.digests import key_of
from toolkit.discovery.reading import USUAL_SIZE, ThemeReader, estimate_reading
from toolkit.discovery.samples import draw_samples
from toolkit.discovery.texts import Texts
from toolkit.errors import RunStopped, ToolkitError, check_number, warn
from toolkit.messages import Message, Option, bare
from toolkit.models import Budget, Meter, Model
from toolkit.presets import MAX_CODES
from toolkit.recipe import MATCHER, Columns, Recipe
from toolkit.redact import redact as mask_contact_details
from toolkit.store import Store, user_store
from toolkit.tables import matching

__all__ = ["discover", "estimate_discovery"]

_ROWS_TO_NOTE = 10_000  # enough to recognise the table, when a run of it is erased


def discover(
    table: Table,
    columns: Columns,
    model: str | Model | None = None,
    *,
    size: int | None = None,
    about: str | None = None,
    known: Codebook | None = None,
    language: str | None = None,
    max_usd: float | Budget | None = None,
    seed: int = 0,
    redact: Columns = None,
    on_progress: Callable[[str], object] = str,
    cancel: threading.Event | None = None,
    store: Store | None = None,
) -> Codebook:
    """Find the themes in a table's text, and return them as a codebook, the largest first.

    E-mail addresses and phone, card and account numbers are always masked before the text is read.

    Args:
        table: A DataFrame, or the path of a file. From a large table, a random sample is read.
        columns: The column that holds the text, or a list of columns.
        model: What finds the themes. "local:match" clusters keywords, on this machine. A language
            model reads up to 900 rows, in at most 60 requests. The book's `usage` has the cost.
        size: The most themes to return. By default, all but the slightest, up to 20.
        about: What the study is about, such as "complaints". A language model leaves out themes
            that have nothing to do with it. "local:match" cannot use it.
        known: A codebook that you already have. Only themes that it does not cover are returned,
            so the result may be empty.
        language: The language of the names and definitions, such as "English". By default, that
            of the texts. "local:match" cannot translate.
        max_usd: The most that the language model may cost, in US dollars.
        seed: Random seed for the sample. The same rows and seed give the same book.
        redact: Columns to mask, as in `Analysis`. It changes nothing, since all are masked.
        on_progress: Called with a short description of each stage, as the stage begins.
        cancel: An event that another thread can set to stop the work.
        store: The store for cached answers and vectors. By default, your own.

    Example:
        book = toolkit.discover("data/synthetic_reviews.csv", "text", model="local:match")
    """
    _check_options(size, about, known, seed)
    recipe = Recipe(Codebook(["theme"]), columns, language=language, model=model, redact=redact)
    _check_model(recipe, about)
    plan = make_plan(replace(recipe, language=None), table)
    texts, meter = Texts(plan), Meter(recipe.model, max_usd)

    async def find(asker: Asker) -> list[Code]:
        if recipe.uses_matcher:
            from toolkit.discovery.clustering import cluster_themes  # slow to import

            return await cluster_themes(
                texts, asker, on_progress, size=size, known=known, seed=seed
            )
        reader = ThemeReader(
            draw_samples(texts, seed),
            asker,
            size=size or USUAL_SIZE,
            about=about,
            known=_safe_to_send(known, plan),
            language=recipe.language,
        )
        themes = await reader.themes(on_progress)
        return [replace(theme, definition_from=texts.columns) for theme in themes]

    subjects = set(sorted(plan.keys.tolist())[:_ROWS_TO_NOTE])
    try:
        with (store or user_store()).for_other_work(subjects) as own_store:
            codes = converse(recipe.model, own_store, find, meter, cancel)
            subjects.update(key_of(text) for c in codes for text in (c.definition, *c.examples))
    except ToolkitError as error:
        if meter.usage.requests:  # the empty book tells the caller what was spent
            raise RunStopped(Message(error), Codebook._discovered([], meter.usage)) from None
        raise
    if not codes:
        warn(f"No {'new ' if known else ''}theme was found, so the codebook is empty.")
    return Codebook._discovered(codes, meter.usage)


def estimate_discovery(
    table: Table, columns: Columns, model: str | Model | None = None, *, size: int | None = None
) -> Estimate:
    """Predict the requests and the cost of `discover`, if nothing is cached. Nothing is sent.

    Args:
        table: A DataFrame, or the path of a file.
        columns: The column that holds the text, or a list of columns.
        model: What finds the themes, as in `discover`.
        size: The most themes, as in `discover`.

    Example:
        print(toolkit.discovery.estimate_discovery(table, "text", "gpt-4.1-mini"))
    """
    _check_options(size, None, None, 0)
    recipe = Recipe(Codebook(["theme"]), columns, model=model)
    texts = Texts(make_plan(recipe, table))
    if recipe.uses_matcher:
        return estimate_calls(recipe.model, texts.copies.total(), 0, 0, 0)
    return estimate_reading(draw_samples(texts, 0), recipe.model, size or USUAL_SIZE)


def _check_options(size: int | None, about: str | None, known: Codebook | None, seed: int) -> None:
    check_number("seed", seed, least=0, whole=True)
    if (check_number("size", size, least=1, whole=True) or 0) > MAX_CODES:
        raise ToolkitError(bare("size"), f" can be at most {MAX_CODES}, not {size}.")
    if not isinstance(about, str | None):
        raise ToolkitError(bare("about"), f' must be text, such as "complaints", not {about!r}.')
    if not isinstance(known, Codebook | None):
        raise ToolkitError(
            bare("known"), ' must be a codebook, such as Codebook.read("codes.xlsx").'
        )


def _check_model(recipe: Recipe, about: str | None) -> None:
    """Say which options this model cannot follow."""
    matcher = Option("model", MATCHER, python=MATCHER)
    if about and recipe.uses_matcher:
        advice = Message("With ", matcher, " you get all the themes.")
        warn(bare("about"), " is ignored, because only a language model can follow it. ", advice)
    if recipe.language and recipe.uses_matcher:
        warn(
            "The matcher cannot translate, so the themes are named in the texts' own language. To "
            f"have them in {recipe.language}, find them with a language model, or rename them."
        )
    only_english = recipe.model.is_local and recipe.model.name == "local"
    if only_english and (recipe.language or "English").casefold() not in ("english", "en"):
        raise ToolkitError(
            f"The model 'local' cannot write {recipe.language}. Use ",
            Option("model", "local:large"),
            " or a hosted model.",
        )


def _safe_to_send(known: Codebook | None, plan: Plan) -> list[Code]:
    """The known codes, masked, and without any definition that came from a column not read now."""

    def definition(code: Code) -> str:
        is_sent = all(matching(column, plan.recipe.columns) for column in code.definition_from)
        return mask_contact_details(code.definition) if is_sent else ""

    return [Code(code.name, definition(code), net=code.net) for code in known or ()]
