"""Says what a file is when it is not what its name claims."""

from pathlib import Path


def is_page(path: Path) -> bool:
    return _head(path).startswith((b"<!doctype html", b"<html", b"<head", b"<body", b"<?xml"))


def what_is(path: Path, expected: str) -> str:
    head = _head(path)
    if is_page(path):
        return f"an HTML or XML page, not a {expected}; its download probably failed"
    if head.startswith((b"#extm3u", b"ffconcat", b"[playlist]")):
        return f"a playlist, not a {expected}; name the files themselves"
    if head.startswith(b"version https://git-lfs"):
        return f"a Git LFS pointer, not a {expected}; run git lfs pull"
    if head[4:8] == b"ftyp":
        return "an MP4 or MOV file without a readable index; it is probably cut off"
    return f"not a {expected} in a format that can be read"


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512).lower().lstrip(b"\xef\xbb\xbf \t\r\n")
