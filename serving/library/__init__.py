"""The index of a folder's videos: building it (`indexing`), and searching and editing it."""
