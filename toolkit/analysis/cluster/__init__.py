"""An analysis on a Dask cluster: the same engine on each partition, and Parquet files out."""

from toolkit.errors import needs_extra

with needs_extra("dask"):
    from toolkit.analysis.cluster.driver import Totals, run

__all__ = ["Totals", "run"]
