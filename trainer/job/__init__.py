"""One run, from a dataset to scores and an export, in one directory."""
