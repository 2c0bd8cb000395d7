"""Reads the items out of a model's reply. Nothing is repaired.

`recommendation` may be a list of names, a lone name, or a list inside a string. An empty list is
wrong but is no failure, and a repeat holds its place and gains nothing. The schema does not list
the items, so a server cannot hide an invented name.
"""

import ast
from collections.abc import Collection
from typing import Literal, TypeAlias

import msgspec

from data_container.errors import ReplaybenchError
from recommender_env.llm.client import ChatReply

Fault: TypeAlias = Literal["unparsable", "cut-off", "invented"]
_MESSAGES: dict[Fault, str] = {
    "unparsable": "The model's reply is not a JSON object with a recommendation.",
    "cut-off": "The model's reply ran out of tokens.",
    "invented": "The model named an item that it was not offered.",
}


class BadAnswer(ReplaybenchError):
    def __init__(self, fault: Fault) -> None:
        super().__init__(_MESSAGES[fault])
        self.fault = fault


class _Decision(msgspec.Struct):
    recommendation: list[str] | str


def named_items(reply: ChatReply, offered: Collection[str]) -> list[str]:
    """Lists the items that a reply names, in its order and with its repeats."""
    try:
        named = msgspec.json.decode(reply.text, type=_Decision).recommendation
        if isinstance(named, str):
            listed = ast.literal_eval(named) if named.startswith("[") else [named] * bool(named)
            named = msgspec.convert(listed, list[str])
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise BadAnswer("cut-off" if reply.cut_off else "unparsable") from None
    if not set(named) <= set(offered):
        raise BadAnswer("invented")
    return named
