"""Copies a container's output from the engine, which keeps only its latest part."""

import contextlib
import itertools
from pathlib import Path
from typing import Any

from orchestrator.launch.docker.sandbox import ENGINE_ERRORS
from orchestrator.launch.output.capped_log import BEGINNING_BYTES, OMISSION, CappedLog

_FIRST_MESSAGES = 1000


class ContainerLog:
    """Saves a container's output, with its beginning even if the engine has dropped that.

    A stream is opened at the start and left unread, so that it costs timed requests nothing.
    The beginning waits in that stream, should the engine drop it. The container is never held up,
    since it writes to the engine's files and not to the stream.
    """

    def __init__(self, container: Any, path: Path) -> None:
        self._container, self._path = container, path
        self._from_start = container.logs(stream=True, follow=True)

    def save(self) -> None:
        """Adds the output to the log. Call it once, at the end."""
        log = CappedLog(self._path)
        with contextlib.suppress(*ENGINE_ERRORS), contextlib.closing(self._from_start):
            kept = self._container.logs(stream=True, follow=False)
            if opening := list(itertools.islice(kept, _FIRST_MESSAGES)):
                beginning = self._beginning(len(opening))
                if beginning != opening[: len(beginning)]:
                    log.write(b"".join(beginning) + OMISSION)
            for message in itertools.chain(opening, kept):
                log.write(message)
        log.save()

    def _beginning(self, most_messages: int) -> list[bytes]:
        """Reads the first messages. Asking for more than were printed would wait for ever."""
        messages, size = [], 0
        for message in itertools.islice(self._from_start, most_messages):
            messages.append(message)
            if (size := size + len(message)) > BEGINNING_BYTES / 2:
                break
        return messages
