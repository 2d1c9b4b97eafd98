"""Resumable, checksummed downloads, and archives unpacked inside their folder."""

import gzip
import logging
import shutil
import tarfile
import zlib
from pathlib import Path

from pipeline.atomic import atomic_path
from pipeline.errors import CutlineError
from pipeline.manifest import file_digest
from pipeline.progress import progress, track
from preprocessing.video.container import is_page, what_is

log = logging.getLogger("cutline")
_ATTEMPTS = 3


def download(url: str, target: Path, md5: str | None = None, *, advice: str) -> None:
    """Fetches `url` unless `target` exists. What has arrived waits in `target`.part.

    `advice` says what else the user can do if it fails, and follows "run again to resume, or".
    """
    import http.client

    if target.exists():
        return
    part = target.with_name(f"{target.name}.part")
    log.info("Downloading %s", url)
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            _append_rest(url, part)
            break
        except (OSError, http.client.HTTPException) as error:
            if not attempts_left:
                raise CutlineError(
                    f"cannot download {url} to {target} ({error}); run again to resume, or {advice}"
                ) from error
    if is_page(part) or (md5 and file_digest(part, "md5") != md5):
        cause = "an HTML page came instead" if is_page(part) else f"its MD5 is not {md5}"
        part.unlink()
        raise CutlineError(f"{url}: {cause}; the download was discarded, so run again")
    part.replace(target)


def _append_rest(url: str, part: Path) -> None:
    import urllib.error
    import urllib.request

    have = part.stat().st_size if part.exists() else 0
    request = urllib.request.Request(url, headers={"Range": f"bytes={have}-"} if have else {})
    try:
        response = urllib.request.urlopen(request, timeout=60)
    except urllib.error.HTTPError as error:
        if error.code == 416 and have:  # Nothing lies beyond what we have.
            return
        raise
    with response, part.open("ab" if response.status == 206 else "wb") as stream:
        length = response.headers["Content-Length"]
        total = stream.tell() + int(length) if length else None
        with progress(part.stem, total, "B", done=stream.tell()) as advance:
            while chunk := response.read1(1 << 20):
                advance(stream.write(chunk))
        if total and stream.tell() < total:
            raise ConnectionError(f"the connection closed after {stream.tell()} of {total} bytes")


def unpack(archive: Path, folder: Path) -> None:
    try:
        with tarfile.open(archive) as tar, atomic_path(folder) as draft:
            draft.mkdir()
            for member in track(tar.getmembers(), f"Unpacking {archive.name}", "files"):
                tar.extract(member, draft, filter="data")
    except tarfile.FilterError as error:
        raise CutlineError(f"{archive}: refused, since {error}") from error
    except tarfile.TarError as error:
        raise CutlineError(f"{archive}: {what_is(archive, 'whole tar archive')}") from error


def gunzip(archive: Path, target: Path) -> None:
    """Unpacks a download and removes it. Its own checksum is checked on the way."""
    log.info("Unpacking %s", archive.name)
    try:
        with gzip.open(archive) as packed, atomic_path(target) as draft, draft.open("wb") as plain:
            shutil.copyfileobj(packed, plain)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        archive.unlink()
        raise CutlineError(
            f"{archive}: damaged ({error}); it was discarded, so run again"
        ) from None
    archive.unlink()
