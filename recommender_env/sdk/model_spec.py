"""Finds the model class and the strategy that a name such as `mf+average` stands for."""

import importlib
import importlib.util
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from data_container.errors import InputError
from recommender_env.aggregation import find_strategy, strategy_source
from recommender_env.models import BUILT_IN
from recommender_env.sdk.batch import BatchModel, as_model
from recommender_env.sdk.model import Model
from recommender_env.sdk.model_folder import import_from


@dataclass(frozen=True)
class ModelSpec:
    name: str
    source: str
    """A file that ends in `.py`, or a module."""
    class_name: str
    strategy: str | None
    loaded: type | None = None
    """The class itself, if it is not to be looked up."""

    @classmethod
    def parse(cls, name: str, loaded: type | None = None) -> Self:
        """Check all that can be checked without running the model's code."""
        place, colon, rest = name.rpartition(":")
        model, plus, strategy = rest.partition("+")
        if plus:
            strategy_source(strategy)
        if not colon:
            if model.endswith(".py"):
                raise InputError(f"Name the class in {model} too, as in {model}:MyModel.")
            if model not in BUILT_IN:
                raise InputError(
                    f"There is no recommender {model!r}. Choose from {', '.join(BUILT_IN)}, or "
                    "give model.py:Class or an address such as http://localhost:8000."
                )
            place, _, model = BUILT_IN[model].partition(":")
        elif place.endswith(".py"):
            if not Path(place).is_file():
                raise InputError(f"There is no file {place}.")
        elif not loaded and not all(part.isidentifier() for part in (*place.split("."), model)):
            raise InputError(
                f"{name} is not model.py:Class or package.module:Class. "
                "An address needs its scheme, as in http://localhost:8000."
            )
        return cls(name, place, model, strategy or None, loaded)

    def load(self, again: bool = False) -> type[Model]:
        """Loads the class. A file is run each time, and an installed module anew if `again`."""
        try:
            if again and not self.loaded:
                self._reload_modules()
            found = self.loaded or self._namespace().get(self.class_name)
        except (Exception, SystemExit) as error:
            raise InputError(f"Cannot load {self.source}: {describe(error)}") from error
        if isinstance(found, type) and issubclass(found, BatchModel):
            found = as_model(found)
        if not (isinstance(found, type) and issubclass(found, Model)):
            raise InputError(
                f"{self.source} has no class {self.class_name} that extends recommender_env.Model."
            )
        if not found.overrides("score", "predict", "recommend", "predict_group"):
            raise InputError(f"{self.name} must define score, predict or recommend.")
        if self.strategy and (lack := find_strategy(self.strategy).lacks(found)):
            raise InputError(f"+{self.strategy} needs a model that {lack}.")
        return found

    def _reload_modules(self) -> None:
        if self.source.endswith(".py"):
            return
        home = vars(sys.modules[self.source])[self.class_name].__module__
        for name in dict.fromkeys([home, self.source]):
            if name != "__main__" and not name.startswith("recommender_env."):
                importlib.reload(sys.modules[name])

    def _namespace(self) -> dict[str, object]:
        if not self.source.endswith(".py"):
            return vars(importlib.import_module(self.source))
        path = Path(self.source).resolve()
        import_from(path.parent)
        # The file's own name could hide a module of the standard library, such as `random`.
        spec = importlib.util.spec_from_file_location(f"replaybench_model_{path.stem}", path)
        assert spec
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        # Python's cache would miss an edit that keeps the size and comes within a second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        return vars(module)


def describe(error: BaseException) -> str:
    """An exception in one line, with its last place in the model's own code."""
    sdk = str(Path(__file__).parents[1])
    frames = [
        frame
        # The first frame caught it, and may be the harness's.
        for frame in traceback.extract_tb(error.__traceback__)[1:]
        if not frame.filename.startswith((sdk, sys.prefix, sys.base_prefix, "<"))
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"
