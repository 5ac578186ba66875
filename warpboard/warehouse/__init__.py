"""Where results live: records, the journal, DuckDB and statistics."""
