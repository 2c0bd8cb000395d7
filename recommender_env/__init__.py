"""The SDK, and all else that runs inside the measured process."""

from recommender_env.protocol import Event, Predict, Rating, Recommend
from recommender_env.sdk.batch import BatchModel
from recommender_env.sdk.history import Items
from recommender_env.sdk.kernels import CompiledModel, Kernels
from recommender_env.sdk.model import Model, Scores

__all__ = [
    "BatchModel",
    "CompiledModel",
    "Event",
    "Items",
    "Kernels",
    "Model",
    "Predict",
    "Rating",
    "Recommend",
    "Scores",
]
