"""Run reusable data steps, such as SQL queries, that are described in config files.

A step takes parameters and returns rows. A scenario chains several steps together.
"""

from toolkit.errors import needs_extra

with needs_extra("pipelines"):
    from toolkit.scenarios.injection import inject
    from toolkit.scenarios.library import Library, ScenarioRun, load
    from toolkit.scenarios.parameters import Parameter

__all__ = ["Library", "Parameter", "ScenarioRun", "inject", "load"]
