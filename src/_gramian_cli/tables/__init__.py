"""CSV, TSV, Excel and Parquet files as encoded rows."""
