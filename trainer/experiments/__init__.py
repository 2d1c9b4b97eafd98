"""The papers' experiments: their tables, run over several seeds, and their analyses."""
