"""Every training option, declared once with its range and meaning.

The values here are only the base that the presets and rules build on: `given()` has what the user chose.
"""

from numbers import Integral
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError

from rbm_engine.core.units import UnitType

Fields: TypeAlias = dict[str, Any]
Preset: TypeAlias = Literal["default", "accurate", "generative", "density", "autoencoder", "course"]
Order: TypeAlias = Literal["shuffled", "balanced", "file"]
GradientKind: TypeAlias = Literal["plain", "centred", "whitened"]
Searched: TypeAlias = Literal["learning_rate", "weight_decay", "hidden_units"]
Schedule: TypeAlias = Literal["constant", "cosine"]
MethodName: TypeAlias = Literal["fine_tune", "frozen", "wake_sleep", "unrolled"]

Epochs = Annotated[int, Field(ge=0, le=100_000, description="Passes through the training cases")]
BatchSize = Annotated[int, Field(ge=1, le=100_000, description="Cases in each update")]
Rate = Annotated[float, Field(ge=0, le=1e6)]
WeightDecay = Annotated[float, Field(ge=0, le=1, description="Pull of each weight towards zero")]
BatchOrder = Annotated[
    Order, Field(description="`shuffled` each epoch, `balanced` to spread each class evenly, or `file` order")
]
RateSchedule = Annotated[
    Schedule, Field(description="A `constant` rate, or a short warm-up and then a `cosine` fall to zero")
]
LayerSizes = Annotated[list[Annotated[int, Field(ge=1, le=100_000)]], Field(min_length=1, max_length=64)]


def _hide_defaults(schema: dict[str, Any]) -> None:
    """A client that sent back the schema's defaults would override the preset with them."""
    for name in schema["properties"].keys() - {"preset", "seed"}:
        schema["properties"][name].pop("default", None)


class _Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, validate_assignment=True, json_schema_extra=_hide_defaults
    )

    @model_validator(mode="before")
    @classmethod
    def _point_to_places(cls, fields: Any) -> Any:
        """Refuse an option that is in the wrong group, and say where it belongs."""
        for name in fields if isinstance(fields, dict) else ():
            if name not in cls.model_fields and (places := _places(str(name).rpartition(".")[2])):
                advice = PydanticCustomError("misplaced_option", f"This option belongs {' or '.join(places)}")
                details = InitErrorDetails(type=advice, loc=(name,), input=fields[name])
                raise ValidationError.from_exception_data(cls.__name__, [details])
        return fields

    def given(self) -> Fields:
        """The options that were set, whether as arguments or by assignment, in nested groups too."""
        fields = self.model_dump(exclude_unset=True)
        for name, group in self:
            if isinstance(group, _Options) and (nested := group.given()):
                fields[name] = nested
        return fields

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return list(self.given().items())


class PretrainOptions(_Options):
    """How each RBM is trained."""

    method: Literal["cd", "pcd"] = Field(
        "pcd", description="Chains start at the data (`cd`) or persist between updates (`pcd`)"
    )
    gibbs_steps: int = Field(1, ge=1, le=10_000, description="Gibbs sweeps for each update")
    temperatures: int = Field(
        1, ge=1, le=100, description="Copies of each persistent chain, for parallel tempering"
    )
    gradient: GradientKind = Field(
        "centred", description="`plain`, `centred` on the mean activities, or also `whitened`"
    )
    epochs: Epochs = 10
    batch_size: BatchSize = 50
    learning_rate: Rate | Annotated[list[Rate], Field(min_length=1, max_length=64)] = Field(
        0.5, description="Step size on the batch's mean gradient, or a list with a rate for each layer"
    )
    schedule: RateSchedule = "cosine"
    momentum: float = Field(0.0, ge=0, lt=1, description="Share of each update carried into the next")
    initial_momentum: float = Field(0.5, ge=0, lt=1, description="Momentum during `initial_epochs`")
    initial_epochs: int = Field(0, ge=0, le=100_000, description="Epochs before `momentum` takes over")
    weight_decay: WeightDecay = 1e-4
    sparsity_target: float | None = Field(
        None, gt=0, lt=1, description="Mean activity wanted of binary hidden units; null for no target"
    )
    sparsity_cost: float = Field(1.0, ge=0, le=100, description="Strength of the pull to `sparsity_target`")
    learn_variance: bool = Field(False, description="Learn the noise of each Gaussian input, not fix it at 1")
    order: BatchOrder = "shuffled"
    sample_input: bool = Field(True, description="Sample grey inputs to binary, not use them as they are")
    sample_first_hidden: bool = Field(False, description="Learn from the data's hidden states, not means")
    sample_reconstruction: bool = Field(True, description="Sample the chains' visible units, not use means")
    sample_last_hidden: bool = Field(False, description="Learn from the chains' hidden states, not means")
    keep_best: bool = Field(
        False,
        description="Keep the first RBM's epoch of best validation likelihood, and its log Z",
    )
    search: list[Searched] = Field(
        [], max_length=3, description="The first RBM's settings that short trials may move from their values"
    )


class ClassifierOptions(_Options):
    """How the network on the stack learns: classes, a number or, as an autoencoder, its own input."""

    method: MethodName = Field(
        "fine_tune",
        description="Backpropagate through a copy of the stack (`fine_tune`), fit an output layer to its "
        "features (`frozen`), give the top RBM label units and tune the belief net (`wake_sleep`), or "
        "backpropagate up and down the stack to reconstruct the input (`unrolled`)",
    )
    epochs: Epochs = 50
    batch_size: BatchSize = 128
    learning_rate: Rate | Annotated[list[Rate], Field(min_length=1, max_length=32)] = Field(
        0.004, description="Step size; a list is searched, and the lowest validation loss wins"
    )
    schedule: RateSchedule = "cosine"
    optimiser: Literal["adam", "momentum"] = Field("adam", description="Wake-sleep always uses `momentum`")
    momentum: float = Field(0.9, ge=0, lt=1, description="Momentum, or Adam's β₁")
    weight_decay: WeightDecay = 0.1
    label_smoothing: float = Field(
        0.1, ge=0, lt=1, description="Share of each target spread over all classes"
    )
    rectify: bool = Field(True, description="Fine-tune binary units as rectified ones, which learn faster")
    gibbs_steps: int = Field(
        2, ge=1, le=10_000, description="Wake-sleep's sweeps of the top RBM grow to this many"
    )
    discrimination: float = Field(
        30, ge=0, le=1000, description="Wake-sleep's weight on log p(label | case); 0 is purely generative"
    )
    order: BatchOrder = "shuffled"
    keep_best: bool = Field(
        False, description="Go back to an earlier epoch if its validation loss was clearly lower"
    )
    folds: int = Field(
        0,
        ge=0,
        le=100,
        description="Cross-validate, to calibrate and to choose among ¼, 1 and 4 × `weight_decay`",
    )
    patience: int | None = Field(
        None, ge=1, le=100_000, description="Stop after this many epochs with no better validation loss"
    )
    self_training_epochs: int = Field(
        0, ge=0, le=100_000, description="Of each of six rounds on the unlabelled cases that it is surest of"
    )

    @property
    def rates(self) -> list[float]:
        return self.learning_rate if isinstance(self.learning_rate, list) else [self.learning_rate]

    @property
    def needs_validation(self) -> bool:
        return self.keep_best or self.patience is not None or len(self.rates) > 1


class DistortionOptions(_Options):
    """How far `augment` distorts a picture. Each is the standard deviation of a random amount."""

    rotation: float = Field(8.0, ge=0, le=180, description="Turn, in degrees")
    scale: float = Field(0.1, ge=0, le=1, description="Log of the stretch along each axis")
    shear: float = Field(0.15, ge=0, le=1, description="Slant")
    shift: float = Field(0.04, ge=0, le=1, description="Move, as a share of the picture's side")
    elastic: float = Field(0.045, ge=0, le=1, description="Smooth warp, as a share of the picture's side")
    stroke: float = Field(0.8, ge=0, le=2, description="Thickening or thinning of the strokes")


class ReaderOptions(_Options):
    """How a line reader learns keyed fields."""

    epochs: int = Field(12, ge=1, le=10_000, description="Each is 1,200 lines, of which 480 are keyed fields")
    learning_rate: float = Field(0.003, gt=0, le=0.05, description="At the start; it falls steadily to zero")


class TrainingOptions(_Options):
    """What to train and how. The preset and the data decide whatever is left out."""

    preset: Preset = Field(
        "default",
        description="Supplies the other options: `default` is quick, `accurate` trains longer for the lowest "
        "error, `generative` is a belief net with label units, `density` is the likeliest single RBM, "
        "`autoencoder` learns a short code, and "
        "`course` reproduces Hinton's assignment",
    )
    seed: int = Field(0, ge=0, le=2**53, description="The same seed gives the same model")
    hidden_units: LayerSizes | Literal["auto"] = Field(
        [500, 500], description="Size of each RBM's hidden layer, or `auto` for one layer sized to the data"
    )
    visible_type: Literal["binary", "gaussian"] = Field(
        "binary", description="Input units; Gaussian ones standardise the data"
    )
    hidden_type: UnitType | Annotated[list[UnitType], Field(min_length=1, max_length=64)] = Field(
        "binary", description="Hidden units of every layer, or a list with a type for each"
    )
    biases: bool = Field(True, description="Learn biases, not hold them at zero")
    validation_fraction: float = Field(
        0.1, ge=0, le=0.9, description="Share of training cases held out if there is no validation split"
    )
    augment: bool = Field(True, description="Show the classifier freshly distorted pictures each epoch")
    negatives: int = Field(
        0,
        ge=0,
        le=10_000_000,
        description="Pictures of no class to make up, which the classifier learns to reject",
    )
    rehearsal: int = Field(
        0,
        ge=0,
        le=10_000_000,
        description="Cases that `start_from` generates and replays, so that it does not forget",
    )
    precision: Literal["float32", "float64"] = Field("float32", description="Type of the weights")
    randomness: Literal["fast", "course"] = Field(
        "fast", description="The seeded generator, or the course's fixed source"
    )
    distortion: DistortionOptions = Field(
        default_factory=DistortionOptions, description="How far `augment` distorts"
    )
    pretrain: PretrainOptions = Field(default_factory=PretrainOptions, description="How each RBM is trained")
    classifier: ClassifierOptions | None = Field(
        default_factory=ClassifierOptions, description="How labels are learnt; null trains the RBMs alone"
    )

    @field_validator("hidden_units", mode="before")
    @classmethod
    def _take_one_layer(cls, sizes: Any) -> Any:
        return [sizes] if isinstance(sizes, Integral) else sizes

    @property
    def layer_sizes(self) -> list[int]:
        """`hidden_units`, once resolved."""
        assert self.hidden_units != "auto", "resolve the options first"
        return self.hidden_units

    @property
    def hidden_types(self) -> list[UnitType]:
        """`hidden_type` as a list, which may have one entry for all the layers."""
        return self.hidden_type if isinstance(self.hidden_type, list) else [self.hidden_type]

    @property
    def unit_types(self) -> list[UnitType]:
        """The type of each layer, from the inputs up."""
        repeats = 1 if isinstance(self.hidden_type, list) else len(self.layer_sizes)
        return [self.visible_type, *self.hidden_types * repeats]

    @property
    def method(self) -> MethodName | None:
        """The classifier's, if there is one."""
        return self.classifier.method if self.classifier else None

    @property
    def has_label_units(self) -> bool:
        """Whether the top RBM learns the labels too."""
        return self.method == "wake_sleep"

    @property
    def is_autoencoder(self) -> bool:
        return self.method == "unrolled"

    @property
    def can_correlate_noise(self) -> bool:
        """It takes over much that the hidden units would learn, which the other methods rely on."""
        return self.pretrain.learn_variance and self.method in (None, "fine_tune")

    @property
    def can_augment(self) -> bool:
        """Frozen features are computed once, so they cannot be distorted."""
        return self.visible_type == "binary" and self.method not in (None, "frozen")

    @property
    def can_reject(self) -> bool:
        return self.visible_type == "binary" and self.method == "fine_tune"

    @property
    def can_temper(self) -> bool:
        """Swaps need true samples of a joint distribution, and the hottest copies the data's means."""
        pretrain = self.pretrain
        is_centred = self.biases and pretrain.gradient != "plain"
        is_sampled = pretrain.method == "pcd" and pretrain.sample_reconstruction
        return is_centred and is_sampled and "rectified" not in self.hidden_types

    @property
    def layer_rates(self) -> list[float]:
        rate = self.pretrain.learning_rate
        return rate if isinstance(rate, list) else [rate] * len(self.layer_sizes)


def _places(name: str) -> list[str]:
    every = TrainingOptions().model_dump()
    places = [group for group, options in every.items() if isinstance(options, dict) and name in options]
    nested = [f'at {group}.{name}, written {{"{group}": {{"{name}": …}}}}' for group in places]
    return ["at the top level"] if name in every else nested


def merge(*layers: Fields) -> Fields:
    """Later fields override earlier ones, nested ones too."""
    merged: Fields = {}
    for layer in layers:
        for name, value in layer.items():
            both_nested = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merge(merged[name], value) if both_nested else value
    return merged
