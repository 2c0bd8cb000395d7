"""Tells whether a recommender is the same as in a stored run, without storing its secrets."""

import contextlib
import functools
import hashlib
import secrets
import tempfile
from pathlib import Path

import msgspec

from data_container.cache import cache_dir
from orchestrator.launch.recommender import Recommender

_KEY_FILE = "resume.key"


def is_self_contained(recommender: Recommender) -> bool:
    """Whether all that it reads is known: it is an image, or a built-in that asks no server."""
    if recommender.is_built_in:
        return recommender.target.partition("+")[2] != "llm"
    return recommender.kind == "image"


def image_id(recommender: Recommender) -> str | None:
    if recommender.kind != "image":
        return None
    from orchestrator.launch.docker.sandbox import find_image

    return find_image(recommender.target, lambda _: None)


def secrets_digest(recommender: Recommender, *others: object) -> str:
    """A digest of its variables and headers, the hidden part of its address, and `others`.

    The digest is keyed, since a plain one would confirm a guess at a secret. The key stays in
    the user's cache. With nothing to digest the result is empty, and the same on every machine.
    """
    hidden_part = recommender.kind == "address" and recommender.target != recommender.name
    private = [dict(recommender.environment), hidden_part and recommender.target, *others]
    private += [dict(headers)] if (headers := recommender.access.headers) else []
    if not any(private):
        return ""
    return _keyed(msgspec.json.encode(private, order="sorted"), cache_dir())


@functools.cache
def _keyed(private: bytes, folder: Path) -> str:
    # A slow hash, so that guessing is costly even for someone who has the key too.
    return hashlib.scrypt(private, salt=_key(folder), n=2**14, r=8, p=1, dklen=16).hex()


def _key(folder: Path) -> bytes:
    """The user's key. If none can be kept, a new one, which no stored digest matches."""
    key, path = secrets.token_bytes(32), folder / _KEY_FILE
    with contextlib.suppress(OSError):
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=folder, buffering=0) as draft:
                draft.write(key)
                path.hardlink_to(draft.name)
        return path.read_bytes()
    return key
