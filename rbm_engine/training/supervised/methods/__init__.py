"""The ways of training on a stack. Each file here is one, named as in the options, and defines `METHOD`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from rbm_engine.core.effort import Shapes
from rbm_engine.data.dataset import Dataset
from rbm_engine.model import Model
from rbm_engine.model.classifiers import Classifier, Layer
from rbm_engine.training.loop.epochs import Learner, Stage, Trainer
from rbm_engine.training.recipe.holdout import Counts
from rbm_engine.training.recipe.options import ClassifierOptions, TrainingOptions

Trained = TypeVar("Trained", bound=Classifier)


class Start(NamedTuple, Generic[Trained]):
    """The classifier to train, and any layers under it that stay as they are."""

    classifier: Trained
    frozen: tuple[Layer, ...] = ()


class ClassifierLearner(Learner, Protocol):
    @property
    def classifier(self) -> Classifier:
        """A live view of the parameters."""


@dataclass(frozen=True)
class Method(Generic[Trained]):
    cost: Callable[[ClassifierOptions, Shapes, int, Counts, float], float]
    """An epoch's multiply-adds, from the RBMs' shapes, the classes, the cases, and one prediction's."""
    start: Callable[[TrainingOptions, Model, Dataset, Classifier | None], Start[Trained]]
    """From the pretrained model, the data as its first RBM sees it, and any classifier being continued."""
    learner: Callable[[Trainer, Stage, ClassifierOptions, Trained], ClassifierLearner]
    """Makes the object that takes each step."""
    stores_features: bool = False
    """Whether it holds the top RBM's features of every case in memory."""


def method_of(options: ClassifierOptions) -> Method[Any]:
    method: Method[Any] = import_module(f"{__name__}.{options.method}").METHOD
    return method
