"""Long checks. Each script prints a table for the docs: python -m benchmarks.NAME --help"""
