"""The user's sentences and tables, from files or DataFrames."""
