"""Reading a log: CSV, Parquet, Minari or a DataFrame."""
