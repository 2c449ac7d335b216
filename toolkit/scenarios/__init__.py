"""Steps with parameters, and scenarios that chain them."""

from toolkit.errors import needs_extra

with needs_extra("pipelines"):
    from toolkit.scenarios.injection import inject
    from toolkit.scenarios.library import Library, load
    from toolkit.scenarios.run import Run

__all__ = ["Library", "Run", "inject", "load"]
