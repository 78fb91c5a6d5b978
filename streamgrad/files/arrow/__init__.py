"""Arrow tables and Parquet."""
