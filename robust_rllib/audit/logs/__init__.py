"""Reading a log: CSV, Parquet, NumPy arrays, Minari or a DataFrame."""
