"""The memory-based recommender of the group recommendation literature.

`parts/neighbours.py` has the method. It has no damping, so one neighbour can decide a prediction. A
neighbour's correlation must be positive, and is 0 if either user's variance is.

A request reads every rating of every item that the user has rated. A list rates only the items that
are popular enough to get into it, so `popularity=0` is slower.
"""

import numpy as np

from data_container.errors import InputError
from recommender_env.aggregation import Floats
from recommender_env.models.bias import Bias
from recommender_env.models.parts.neighbours import Neighbourhoods
from recommender_env.models.parts.parameters import number, whole_number
from recommender_env.sdk.history import Codes, Items


class UserKnn(Bias):
    """Predicts from the users who rate most alike, and falls back on `bias` where there are none.

    Args:
        neighbours: How many of the most similar users who rated an item are heard.
        min_similarity: The lowest Pearson correlation that makes a neighbour.
        min_overlap: The fewest co-rated items that make a neighbour.
        popularity: The weight of an item's rating count in the ranking.
        max_events: The longest log that it accepts, since an answer's cost grows with the log.
    """

    small_catalog = 0

    def __init__(
        self,
        neighbours: int = 50,
        min_similarity: float = 0.5,
        min_overlap: int = 5,
        popularity: float = 0.3,
        max_events: int = 5_000_000,
    ) -> None:
        if (self.expected_events or 0) > whole_number("max_events", max_events, 1, 10**12):
            raise InputError(
                f"user-knn cannot take {self.expected_events:,} events, since each answer searches "
                f"them all. Its limit is {max_events:,}. Use mf, or raise --param max_events."
            )
        super().__init__(popularity=popularity)
        self.neighbourhoods = Neighbourhoods(
            self.width,
            whole_number("neighbours", neighbours, least=1),
            number("min_similarity", min_similarity, most=1),
            whole_number("min_overlap", min_overlap, least=2),
        )
        # Calling each kernel now loads the compiled code, which a timed request must not wait for.
        self.neighbourhoods.load_kernels()

    def learn_batch(self, users: Codes, items: Codes, values: Floats) -> None:
        super().learn_batch(users, items, values)
        self.neighbourhoods.rate(users, items, values)

    def predict(self, user: str, items: Items) -> Floats:
        ratings = self.neighbourhoods.estimates(self.history.user_code(user), items.codes)
        unheard = np.isnan(ratings)
        if unheard.any():
            np.copyto(ratings, super().predict(user, items), where=unheard)
        return ratings.clip(*self.scale)
