"""Puts a group's ratings to a model."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from recommender_env.aggregation import Floats, best_first
from recommender_env.llm.client import Chat
from recommender_env.llm.rules import Rule

MAX_TOKENS = 1000


@dataclass(frozen=True)
class GroupRatings:
    members: list[str]
    items: list[str]
    table: Floats
    """Members × items, with NaN for no opinion."""

    def rows(self) -> list[list[float | None]]:
        return [[_shown(value) for value in row] for row in self.table.tolist()]

    def winners(self, rule: Rule) -> list[str]:
        scores = rule.scores(self.table)
        return list(compress(self.items, scores == scores.max()))


def numbered(word: str, count: int) -> list[str]:
    return [f"{word}_{number}" for number in range(1, count + 1)]


def _shown(rating: float) -> float | None:
    return None if rating != rating else int(rating) if rating.is_integer() else round(rating, 2)


def _per_item(ratings: GroupRatings) -> str:
    columns = zip(*ratings.rows(), strict=True)
    by_item = dict(zip(ratings.items, columns, strict=True))
    return json.dumps({"members": ratings.members, "ratings": by_item})


def _per_member(ratings: GroupRatings) -> str:
    rows = zip(ratings.members, ratings.rows(), strict=True)
    return json.dumps([{"member": m} | dict(zip(ratings.items, r, strict=True)) for m, r in rows])


def _table(ratings: GroupRatings) -> str:
    rows = zip(ratings.members, ratings.rows(), strict=True)
    lines = [["member", *ratings.items], *([name, *map(json.dumps, row)] for name, row in rows)]
    return "\n".join(map(" | ".join, lines))


LAYOUTS: dict[str, Callable[[GroupRatings], str]] = {
    "per-item": _per_item,
    "per-member": _per_member,
    "table": _table,
}


@dataclass(frozen=True)
class Prompt:
    ratings: GroupRatings
    scale: tuple[float, float]
    rule: Rule | None
    """None leaves it to the model."""
    layout: str = "per-item"
    top: int | None = None
    """The length of a ranked list. None asks for the winners."""
    explain: bool = False
    examples: Sequence[GroupRatings] = ()

    def chat(self, model: str, max_tokens: int = MAX_TOKENS, schema: bool = True) -> Chat:
        return Chat(model, self._prompt(), self._schema() if schema else None, max_tokens)

    def _prompt(self) -> str:
        low, high = self.scale
        wanted = (
            f"List the {self.top} best items, best first."
            if self.top
            else "Name the best item. If several tie for best, name them all."
        )
        explanation = ', and "explanation", how you reached it' * self.explain
        paragraphs = [
            f"A group is choosing together. Its members rate items from {low:g} (worst) to "
            f"{high:g} (best).",
            *(self._teaching(self.rule) if self.rule else ["Judge what suits the whole group."]),
            f"The group's ratings:\n{LAYOUTS[self.layout](self.ratings)}",
            f'{wanted} Reply with one JSON object and nothing else. Its keys are "strategy", the '
            'name of the rule that you used, and "recommendation", a list of item names exactly '
            f"as given, which is empty if you cannot tell{explanation}.",
        ]
        return "\n\n".join(paragraphs)

    def _teaching(self, rule: Rule) -> list[str]:
        low, high = self.scale
        # A divisive item and a safe one, so that the answer depends on the rule.
        shares = np.array([[9, 5], [8, 5], [0, 4]]) / 9
        small = GroupRatings(["x", "y", "z"], ["A", "B"], (low + (high - low) * shares).round(2))
        solved = [
            f"A solved example:\n{LAYOUTS[self.layout](each)}\nIts answer: "
            + json.dumps({"strategy": rule.name, "recommendation": self._solution(each, rule)})
            for each in (small, *self.examples)
        ]
        statement = f"An item's score is {rule.wording}, and a higher score is better."
        return [f"Apply the {rule.name} rule. {statement}", *solved]

    def _solution(self, ratings: GroupRatings, rule: Rule) -> list[str]:
        if not self.top:
            return ratings.winners(rule)
        return [ratings.items[place] for place in best_first(rule.scores(ratings.table), self.top)]

    def _schema(self) -> dict[str, Any]:
        """The reply's schema. It lists no items, or the server would hide invented ones."""
        text = {"type": "string"}
        keys = {"strategy": text, "recommendation": {"type": "array", "items": text}}
        if self.explain:
            keys["explanation"] = text
        return {
            "type": "object",
            "properties": keys,
            "required": list(keys),
            "additionalProperties": False,
        }
