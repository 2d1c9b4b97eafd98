"""The catalogue of a folder's videos: building it (`indexing`) and searching it (`searching`)."""
