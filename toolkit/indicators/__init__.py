"""SQL indicators, each computed once a month from tables that are complete and fresh."""

from toolkit.errors import needs_extra

with needs_extra("pipelines"):
    from toolkit.indicators.project import Project, load

__all__ = ["Project", "load"]
