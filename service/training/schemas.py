"""The training request: the engine's options, and the things that only the service can name."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from rbm_engine.training.options import TrainingOptions
from service.names import Name


class _Subject(BaseModel):
    dataset: str | Annotated[list[str], Field(min_length=1, max_length=32)] = Field(
        description="A data set's id or name, or a list of them to pool"
    )
    name: Name | None = Field(None, description="A name to give the model, or to move to it")
    start_from: str | None = Field(None, description="The id or name of a model to go on training")


class TrainingRequest(TrainingOptions, _Subject):
    """Only `dataset` is required. The preset and the data decide whatever is left out."""

    @property
    def datasets(self) -> list[str]:
        return [self.dataset] if isinstance(self.dataset, str) else self.dataset


EXAMPLES: dict[str, Any] = {
    "defaults": {"summary": "The bundled digits, with every default", "value": {"dataset": "mnist-5k"}},
    "options": {
        "summary": "One RBM, and a search over a frozen softmax's rate",
        "value": {
            "dataset": "mnist-5k",
            "name": "small",
            "hidden_units": [100],
            "pretrain": {"method": "cd", "epochs": 3},
            "classifier": {"method": "frozen", "epochs": 5, "learning_rate": [0.003, 0.03]},
        },
    },
}
