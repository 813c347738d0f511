"""CSV, TSV and Parquet files as encoded rows."""
