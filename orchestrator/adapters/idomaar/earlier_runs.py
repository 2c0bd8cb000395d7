"""Finds out whether an engine, which cannot be reset, still holds an earlier run.

After a run's last request, invented users choose two invented items, the markers, more often than
any real one. No request names a marker, so only an engine that kept those events can list one in a
later run. A catalogue or a fixed list of its own cannot be mistaken for that.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from orchestrator.adapters.idomaar.lists import ItemIds
from recommender_env import protocol

_FIRST_ID = 9_876_500
"""Of invented users and items. Engines read ids as numbers, and may index arrays by them."""
_KEPT = (
    "The engine listed an invented item that only an earlier run had sent it, so it still holds "
    "that run's events. Restart it with nothing stored, and run again."
)
_UNNAMED = (
    "It listed items that no event had named yet, so it has a catalogue of its own or was trained "
    "elsewhere. If that was on the test period too, its scores are too good."
)


class EarlierRuns:
    def __init__(self, item_ids: ItemIds, items: Iterable[str] = ()) -> None:
        self.doubt: str | None = None
        self._unnamed, self._counts = set(items), Counter[str]()
        numbers = map(str, itertools.count(_FIRST_ID))
        unused = (each for each in numbers if item_ids.restore(each) not in self._unnamed)
        # A live run does not know which ids are free.
        self.markers = [next(unused), next(unused)] if self._unnamed else []
        item_ids.learn(self.markers)

    def note_events(self, events: list[dict[str, Any]]) -> None:
        items = [event["item"] for event in events if "item" in event]
        self._counts.update(items)
        self._unnamed.difference_update(items)

    def check_list(self, items: list[str], note: Callable[[str], None]) -> None:
        if any(marker in items for marker in self.markers):
            self.doubt = _KEPT
        elif self._counts and not self._unnamed.isdisjoint(items):
            note(_UNNAMED)

    def question(self, time: int) -> bytes:
        """Asks for the user who chose just the first marker, whom a personal model offers both."""
        user = str(_FIRST_ID)
        return msgspec.json.encode(protocol.Recommend(time=time, members=[user], k=10))

    def marker_events(self, start: protocol.Start, time: int) -> bytes:
        """Enough that the markers still lead once the data has been sent a second time."""
        choice: dict[str, Any] = {"type": "interaction", "properties": {}}
        choice["kind"] = (start.relevant_kinds or ["view"])[0]
        if start.scale:
            choice = {"type": "rating", "value": start.scale[1]}
        events = [{"type": "item", "time": time, "item": marker} for marker in self.markers]
        for number in range(2 * max(self._counts.values(), default=0) + 2):
            own = choice | {"time": time, "user": str(_FIRST_ID + number)}
            events += [own | {"item": item} for item in self.markers[: 2 if number else 1]]
        return msgspec.json.Encoder().encode_lines(events)
