"""How a verdict is made. Knows nothing of models, Prefect or DuckDB."""
