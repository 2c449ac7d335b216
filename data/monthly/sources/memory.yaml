type: duckdb
