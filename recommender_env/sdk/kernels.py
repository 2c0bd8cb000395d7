"""Test-then-train for a model that is compiled with Numba, with no Python between the steps."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple, Self

import numpy as np

from recommender_env.aggregation import Floats, Strategy
from recommender_env.protocol import Start
from recommender_env.sdk.history import Codes
from recommender_env.sdk.model import Model, stands_for

ROOM = 4096
"""The most events that are replayed with one set of kernels."""
_EXPECTED = (
    "kernels() must return Kernels(partial(predict, *arrays), partial(learn, *arrays)), where both "
    "functions have @numba.njit, predict(*arrays, user, item) returns a float64, and "
    "learn(*arrays, user, item, value) returns nothing"
)


class Kernels(NamedTuple):
    """Compiled functions, each with the arrays that it takes first. They see a rating at a time."""

    predict: "partial[float]"
    """Takes the codes of a user and an item, and returns the rating as a float64.

    The code is -1 for one that no event has named yet.
    """
    learn: "partial[None]"
    """Takes the codes of a user and an item, and the rating. It returns nothing."""
    afterwards: Callable[[Codes, Codes, Floats], None] | None = None
    """Is told all that `learn` was given, once the last prediction has been made."""


class CompiledModel(Model):
    """A model whose kernels can stand for `predict` and `learn_batch`.

    They are used only in process and in lockstep, in a run that asks for nothing but single
    users' ratings. Those two methods serve the warm-up and all other runs, and must agree with the
    kernels. A subclass that redefines learning or predicting does not inherit the kernels.
    """

    def kernels(self, room: int) -> Kernels:
        """The kernels, with arrays that have room for this many more users and items."""
        raise NotImplementedError

    @classmethod
    def create(cls, start: Start, strategy: type[Strategy] = Strategy) -> Self:
        if not cls.overrides("learn", "learn_batch"):
            raise TypeError("Define learn_batch too: the kernels are given only some ratings")
        return super().create(start, strategy)

    @classmethod
    def has_kernels(cls) -> bool:
        """Whether the kernels can stand for all that the model does in test-then-train."""
        replaced = "predict", "predict_group", "learn_batch"
        return stands_for(cls, "kernels", *replaced) and not cls.overrides(
            "learn_times", "uses_fallback"
        )


def replay(
    kernels: Kernels, ratings: tuple[Codes, Codes, Floats], asked: tuple[Codes, Codes, Codes]
) -> Floats:
    """Predicts the rating of each user and item that is asked, having learned those before it.

    The last array of `asked` says how many of the `ratings` precede each question.
    """
    from numba import typeof

    predict, learn, predictions = kernels.predict, kernels.learn, np.empty(len(asked[0]))
    loop = _compiled_loop(typeof(predict.args), typeof(learn.args))
    loop(predict.func, predict.args, learn.func, learn.args, ratings, asked, predictions)
    if kernels.afterwards:
        kernels.afterwards(*ratings)
    if not np.isfinite(predictions).all():
        raise ValueError("The kernel predicted a rating that is NaN or infinite")
    return predictions


def load(kernels: Kernels) -> None:
    """Compiles the kernels and their loop by replaying nothing, and refuses any that do not fit."""
    none = np.empty(0, np.intp)
    try:
        replay(kernels._replace(afterwards=None), (none, none, np.empty(0)), (none, none, none))
    except Exception as error:
        raise TypeError(f"{_EXPECTED}. {error}") from error


@cache
def _compiled_loop(predict_arrays: Any, learn_arrays: Any) -> Callable[..., None]:
    from numba import njit, types

    from data_container.support.jit import compiled

    # With the kernels typed by their signatures, Numba can keep the loop on disk.
    code, codes, floats = types.intp, types.intp[::1], types.float64[::1]
    signature = types.void(
        types.FunctionType(types.float64(*predict_arrays, code, code)),
        predict_arrays,
        types.FunctionType(types.void(*learn_arrays, code, code, types.float64)),
        learn_arrays,
        types.Tuple((codes, codes, floats)),
        types.UniTuple(codes, 3),
        floats,
    )
    if all(
        isinstance(kind, types.Array | types.Number) for kind in (*predict_arrays, *learn_arrays)
    ):
        return compiled(_predict_and_learn, signature)
    # The index on disk would name a class of the model's, and no other run could read it.
    loop: Callable[..., None] = njit(signature)(_predict_and_learn)
    return loop


def _predict_and_learn(
    predict: Callable[..., float],
    predict_arrays: tuple[Any, ...],
    learn: Callable[..., None],
    learn_arrays: tuple[Any, ...],
    ratings: tuple[Codes, Codes, Floats],
    asked: tuple[Codes, Codes, Codes],
    predictions: Floats,
) -> None:
    (users, items, values), (asked_users, asked_items, preceding) = ratings, asked
    learned = 0
    for n in range(len(predictions)):
        while learned < preceding[n]:
            learn(*learn_arrays, users[learned], items[learned], values[learned])
            learned += 1
        predictions[n] = predict(*predict_arrays, asked_users[n], asked_items[n])
