"""Building the `Analysis` that a task's options describe."""

from dataclasses import replace

from toolkit.analysis import Analysis
from toolkit.codebook import Codebook
from toolkit.errors import ToolkitError
from toolkit.messages import Message, Option
from toolkit.models import Model, key_from_env
from toolkit.presets import Preset
from toolkit.task.options import TaskOptions, check_at_most_one, goes_with

PLACEHOLDER_THEMES = 15
"""How many themes are assumed until they are found, so that a run can be checked and priced."""


def build_analysis(options: TaskOptions) -> Analysis:
    """Build the analysis that the options describe.

    If they name a saved analysis, any other options that are given replace its settings.
    """
    settings = options.analysis_settings()
    if preset := _preset(options):
        settings["preset"] = preset
    if options.analysis:
        saved = Analysis.load(options.analysis)
        return replace(saved, **settings, model=_model(options, saved.model))
    if not preset:
        ways = Message.joined(", ", map(Option, ("discover", "codebook", "preset")))
        raise ToolkitError("Say what to ask: ", ways, " or ", Option("analysis"), ".")
    settings.setdefault("columns", None)
    return Analysis(**settings, model=_model(options, Model(options.model or "")))


def translating_model(options: TaskOptions, analysis: Analysis) -> Model | None:
    """Return the model that the `translate` option names, or None if it is not given.

    A hosted model is called at the same API address as the analysis's own model.
    """
    if not options.translate:
        return None
    if options.translate == analysis.model.name:
        return analysis.model
    if Model(options.translate).is_local:
        return Model(options.translate)
    return replace(analysis.model, name=options.translate, prices=None, extra=None)


def _preset(options: TaskOptions) -> Preset | None:
    check_at_most_one(options.given("discover", "codebook", "preset"))
    if not options.discover:
        for name in options.arguments_of("discover"):
            raise goes_with(name, "discover")
        return options.chosen_preset()
    book = _placeholder_book() if options.must_discover else Codebook.read(options.discover)
    return book.preset(**options.arguments_of("preset"))


def _placeholder_book() -> Codebook:
    definition = "A sentence that says what belongs under it."
    return Codebook({f"theme {number}": definition for number in range(PLACEHOLDER_THEMES)})


def _model(options: TaskOptions, model: Model) -> Model:
    """Return `model` with the settings that the options give in place of its own."""
    if options.model and options.model != model.name:
        # The rows still go to the saved address, but the prices and extras were the old model's.
        address = None if Model(options.model).is_local else model.base_url
        model = replace(model, name=options.model, base_url=address, prices=None, extra=None)
    if options.base_url and replace(model, base_url=options.base_url).address != model.address:
        model = replace(model, prices=None)
    changes = options.arguments_of("Model")
    if options.api_key_env:
        changes["api_key"] = key_from_env(options.api_key_env)
    return replace(model, **changes)
