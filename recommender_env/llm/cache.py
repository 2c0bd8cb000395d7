"""Replies on disk, so that a study goes on from where it stopped. No timed run reads them."""

import hashlib
from pathlib import Path

import msgspec

from data_container.errors import InputError
from data_container.support.files import replacing
from recommender_env.llm.client import Chat, ChatClient, ChatReply
from recommender_env.llm.limits import may_be_cut


class CachedClient:
    """A client that keeps replies on disk. With `fresh`, it asks again and replaces them."""

    def __init__(self, client: ChatClient, folder: Path, fresh: bool = False) -> None:
        self.endpoint = client.endpoint
        self._client, self._folder, self._fresh = client, folder, fresh

    def complete(self, chat: Chat) -> tuple[ChatReply, bool]:
        """The reply, and whether it came from disk."""
        name = hashlib.sha256(self.endpoint.encode() + b"\n" + chat.body()).hexdigest()
        path = self._folder / f"{name}.json"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            if not self._fresh and (kept := _read(path)) and _is_sound(kept, chat):
                return kept, True
            reply = self._client.complete(chat)
            with replacing(path) as draft:
                draft.write_bytes(msgspec.json.encode(reply))
        except OSError as error:
            raise InputError(
                f"Cannot keep replies in {self._folder}: {error.strerror}. "
                "Set REPLAYBENCH_CACHE to a writable folder."
            ) from error
        return reply, False


def _is_sound(reply: ChatReply, chat: Chat) -> bool:
    doubtful = reply.cut_off or may_be_cut(chat.prompt, reply.usage.prompt_tokens or 0)
    return reply.limits_checked or not doubtful


def _read(path: Path) -> ChatReply | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=ChatReply)
    except (FileNotFoundError, ValueError):
        return None
