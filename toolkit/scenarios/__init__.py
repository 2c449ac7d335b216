"""Steps with parameters, and scenarios that chain them."""

from toolkit.errors import needs_extra

with needs_extra("pipelines"):
    from toolkit.scenarios.injection import inject
    from toolkit.scenarios.library import Library, ScenarioRun, load
    from toolkit.scenarios.parameters import Parameter

__all__ = ["Library", "Parameter", "ScenarioRun", "inject", "load"]
