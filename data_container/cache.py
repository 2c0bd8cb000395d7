"""The folder that keeps downloads, and MovieLens by name: downloaded to it once, and checked."""

import hashlib
import os
import sys
from pathlib import Path

import platformdirs

from data_container.errors import InputError
from data_container.support.files import replacing

GROUPLENS = "https://files.grouplens.org/datasets/movielens"
CHECKSUMS = {
    "ml-100k": "sha256:50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
    "ml-1m": "sha256:a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    "ml-10m": "md5:ce571fd55effeba0271552578f2648bd",
    "ml-20m": "sha256:96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3",
    "ml-25m": "sha256:8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa",
    "ml-32m": "sha256:e4a68655d7386b8f95f2f2424b2ff975dfdd15ffd59e0d864a14dca43e99d6ee",
    "ml-latest-small": "sha256:696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
}
MAX_DOWNLOAD = 1_000_000_000
TIMEOUT_S = 30
_WRONG_CHECKSUM = "the file's checksum is wrong, so it was damaged on the way or has been replaced"

TERMS = """\
MovieLens comes from GroupLens Research at the University of Minnesota. It is free for research.
Cite it in what you publish (Harper and Konstan, 2015, https://doi.org/10.1145/2827872), do not
suggest that GroupLens endorses your work, and ask GroupLens before any commercial use. The README
in each archive has the full terms, and says whether that set may be passed on."""


def cache_dir() -> Path:
    return Path(os.environ.get("REPLAYBENCH_CACHE") or platformdirs.user_cache_dir("replaybench"))


def fetch(name: str, *, download: bool = True) -> Path:
    """The checked archive of a MovieLens set. One that is missing or damaged is downloaded."""
    archive = cache_dir() / "movielens" / f"{name}.zip"
    if (cached := archive.is_file()) and _is_intact(archive, name):
        return archive
    state = f"The cached copy of {name} is damaged" if cached else f"{name} has not been downloaded"
    if not download:
        raise InputError(f"{state}. Run `replaybench inspect {name}` to download it.")
    if cached:
        print(f"{state}; downloading it again.", file=sys.stderr)
    try:
        archive.parent.mkdir(parents=True, exist_ok=True)
        if not (terms := archive.with_name("TERMS.txt")).exists():
            terms.write_text(TERMS + "\n")
            print(TERMS, file=sys.stderr)
        _download(name, archive)
    except OSError as error:
        raise InputError(
            f"Cannot write to the cache at {archive.parent} ({error.strerror or error}). "
            "Make room there, or set REPLAYBENCH_CACHE to another folder."
        ) from None
    return archive


def _is_intact(archive: Path, name: str) -> bool:
    algorithm, expected = CHECKSUMS[name].split(":")
    with archive.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest() == expected


def _download(name: str, archive: Path) -> None:
    """Download with a progress bar and a limit on size, and keep the file if it is intact."""
    import requests
    from rich import progress
    from rich.console import Console

    base = os.environ.get("REPLAYBENCH_MOVIELENS_URL") or GROUPLENS
    url = f"{base.rstrip('/')}/{archive.name}"
    columns = (*progress.Progress.get_default_columns(), progress.DownloadColumn())
    bar = progress.Progress(*columns, console=Console(stderr=True))
    try:
        with replacing(archive) as part, requests.get(url, stream=True, timeout=TIMEOUT_S) as reply:
            if not reply.ok:
                raise requests.HTTPError(f"the server answered with status {reply.status_code}")
            length = reply.headers.get("Content-Length", "")
            with bar, part.open("wb") as file:
                task = bar.add_task(archive.name, total=int(length) if length.isdigit() else None)
                for chunk in reply.iter_content(2**16):
                    bar.advance(task, file.write(chunk))
                    if file.tell() > MAX_DOWNLOAD:
                        raise requests.RequestException(f"it is over {MAX_DOWNLOAD:,} bytes long")
            if not _is_intact(part, name):
                raise requests.RequestException(_WRONG_CHECKSUM)
        return
    except requests.exceptions.SSLError:
        cause = "no secure connection could be made"
    except (requests.ConnectionError, requests.Timeout):
        cause = "the server cannot be reached, or stopped answering"
    except requests.exceptions.ChunkedEncodingError:
        cause = "the download was interrupted"
    except requests.RequestException as error:
        cause = str(error).rstrip(".")
    raise InputError(
        f"Could not download {url}: {cause}. Try again, set REPLAYBENCH_MOVIELENS_URL to a mirror, "
        "or get the zip another way and give its path as DATA."
    )
