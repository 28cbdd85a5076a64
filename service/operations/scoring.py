"""Score and evaluate. The first likelihood that a model gives also works out its log Z."""

from functools import partial
from typing import Literal, Self

from pydantic import Field

from rbm_engine.core.arrays import Floats, map_chunks
from rbm_engine.core.partition import choose_method
from rbm_engine.data.dataset import Dataset, Split
from rbm_engine.errors import InvalidInputError, UnsupportedError
from rbm_engine.model import Model, scoring
from rbm_engine.model.evaluation import Coverage, evaluate, with_labels_of
from service.memory import reserve
from service.operations.operation import Fields, OnCases, Operation, Work
from service.operations.partition import LogZOfModel, LogZReply
from service.operations.pictures import PICTURE_COST
from service.operations.reading import LINE_COST, Read
from service.schema import CaseReply, Reply, Schema

VALUE_COST = 500
"""In multiply-adds: loading one value of a data set, and matching it to the model's columns."""
GAP_PASSES = 300
"""A row with a few gaps takes about as long as this many complete ones."""


class Likelihood(Schema):
    stack: bool = Field(True, description="Also a stack's bound, which takes about ten times as long")

    def likelihood_cost(self, work: Work, cases: int, passing: float) -> float:
        """With each log Z that is not known yet. `passing` is the cost of one pass of the cases."""
        model = work.model
        cost = LogZOfModel().cost(work) + passing
        if self._wants_bound(model):
            cost += (
                LogZOfModel(layer=len(model.rbms)).cost(work)
                + scoring.stack_bound_cost(model, cases)
                + passing
            )
        return cost

    def likelihoods(self, work: Work, inputs: Floats) -> Fields:
        model, log_z = work.model, LogZOfModel().run(work)
        # Likelihoods are worked out in double precision.
        reserve(2 * work.loaded.memory_for(len(inputs), 3 * len(inputs)) + 8 * model.rbms[0].weights.size)
        scores, unfamiliar = scoring.assess(model, inputs, log_z["log_z"], partial(work.report, "scoring"))
        fields = scores._asdict() | {"unfamiliar": unfamiliar, "log_z": log_z}
        if not self._wants_bound(model):
            return fields
        top_log_z = LogZOfModel(layer=len(model.rbms)).run(work)
        bounds = scoring.stack_bound(model, inputs, top_log_z["log_z"], partial(work.report, "bounding"))
        return fields | {"stack_bound": bounds, "top_log_z": top_log_z}

    def _wants_bound(self, model: Model) -> bool:
        return self.stack and len(model.rbms) > 1 and _has_likelihood(model, len(model.rbms))


def _has_likelihood(model: Model, layer: int = 1) -> bool:
    try:
        for rbm in model.stack(layer):
            rbm.hidden.log_sum(rbm.hidden_bias[None])
        choose_method(model.rbms[layer - 1])
    except UnsupportedError:
        return False
    return True


class Scores(CaseReply):
    free_energy: list[float]
    log_likelihood: list[float] = Field(description="In nats, under the first RBM")
    unfamiliar: list[bool] = Field(description="True for a case unlike the training data")
    log_z: LogZReply = Field(description="The value that the likelihoods rest on")
    stack_bound: list[float] | None = Field(
        None, description="A Monte Carlo lower bound on the log-likelihood under a whole stack of RBMs"
    )
    top_log_z: LogZReply | None = Field(None, description="The top RBM's, which the bounds rest on")


class Score(OnCases, Likelihood):
    """Free energy and log-likelihood. A model's first score may be a job, which works out its log Z."""

    kind = "score"
    tag = "scoring"
    reply = Scores
    main_arrays = ("log_likelihood",)

    def reply_width(self, model: Model) -> int:
        return 4

    def cost(self, work: Work) -> float:
        return self.likelihood_cost(work, len(work.cases), work.cases.cost(work.model))

    def run(self, work: Work) -> Fields:
        return {"model": work.loaded.id, **self.likelihoods(work, self.inputs(work))}


class Evaluation(Reply):
    dataset: str
    split: str
    count: int = Field(description="Cases in the split")
    classes: list[int] | list[str]
    loss: float | None = Field(None, description="Mean −log p(label); null if there is no label to predict")
    error_rate: float | None = None
    wholly_right: float | None = Field(None, description="For keyed fields, the share with no digit wrong")
    balanced_error_rate: float | None = Field(None, description="The mean of `class_error_rates`")
    auc: float | None = Field(None, description="Area under the ROC curve of each class, averaged")
    mean_absolute_error: float | None = Field(None, description="For a label that is a number")
    root_mean_squared_error: float | None = None
    r_squared: float | None = Field(None, description="The share of the label's variance that is explained")
    interval_coverage: float | None = Field(None, description="The share of labels inside their intervals")
    reconstruction_squared: float | None = Field(
        None, description="The mean `error` of `reconstruct`, for a model that predicts no label"
    )
    confusion_matrix: list[list[int]] | None = Field(None, description="A row for each true class")
    class_error_rates: list[float | None] | None = None
    coverage: list[Coverage] | None = Field(None, description="Error against coverage, for each threshold")
    log_likelihood: float | None = Field(None, description="Mean, in nats; null if the first RBM has none")
    log_z: LogZReply | None = None
    stack_bound: float | None = Field(None, description="A lower bound on that mean under the whole stack")
    top_log_z: LogZReply | None = None


class Evaluate(Operation, Likelihood):
    """The model's errors and mean log-likelihood on one split of a data set."""

    kind = "evaluate"
    tag = "scoring"
    reply = Evaluation
    needs_api_key = True

    dataset: str = Field(description="A data set's id or name", examples=["mnist-5k"])
    split: Literal["train", "validation", "test"] | None = Field(
        None, description="By default, the last of these that the data set has"
    )
    log_likelihood: bool = Field(True, description="Also the mean log-likelihood, which needs log Z")

    @property
    def dataset_ids(self) -> tuple[str, ...]:
        return (self.dataset,)

    def resolved(self, work: Work) -> Self:
        dataset = work.store.datasets.describe(self.dataset)
        splits = [split for split, count in dataset.counts if count]
        if (split := self.split or splits[-1]) not in splits:
            raise InvalidInputError(f"The data set has no {split} split; choose {' or '.join(splits)}.")
        likelihood = self.log_likelihood and _has_likelihood(work.model) and dataset.label_kind != "text"
        return self.model_copy(update={"dataset": dataset.id, "split": split, "log_likelihood": likelihood})

    def cost(self, work: Work) -> float:
        model, dataset = work.model, work.store.datasets.describe(self.dataset)
        count: int = getattr(dataset.counts, str(self.split))
        if dataset.label_kind == "text":
            return count * (PICTURE_COST + LINE_COST)
        incomplete = min(count, sum(dataset.gaps.values()))
        loading: float = VALUE_COST * dataset.width * sum(size for _, size in dataset.counts)
        passing = (count + GAP_PASSES * incomplete) * model.cost
        return loading + passing + (self.likelihood_cost(work, count, passing) if self.log_likelihood else 0)

    def check(self, work: Work) -> None:
        if work.store.datasets.describe(self.dataset).label_kind == "text":
            Read().check(work)
        else:
            _adapted(work.store.datasets.statistics(self.dataset).sample, work.model)

    def run(self, work: Work) -> Fields:
        model, dataset = work.model, work.store.datasets.describe(self.dataset)
        about = {"model": work.loaded.id, "dataset": dataset.id, "split": self.split}
        if dataset.label_kind == "text":
            from rbm_engine.reader_training.fields import evaluate_fields  # SciPy is slow to import

            keyed = work.store.datasets.load_fields(dataset.id)[str(self.split)]
            found = evaluate_fields(model, keyed, work.store.settings, partial(work.report, "reading"))
            return Evaluation(**about | vars(found), count=len(keyed), classes=[]).model_dump()
        split = _adapted(work.store.datasets.load(dataset.id), model).splits[str(self.split)]
        reserve(work.loaded.memory_for(len(split), len(split) * len(model.classes)) + split.inputs.nbytes)
        fields = self.likelihoods(work, split.inputs) if self.log_likelihood else {}
        means = {name: fields[name].mean() for name in ("log_likelihood", "stack_bound") if name in fields}
        measures = fields | means | _errors(work, split)
        return Evaluation(**about | measures, count=len(split), classes=model.classes).model_dump()


def _adapted(dataset: Dataset, model: Model) -> Dataset:
    return with_labels_of(model, model.adapt(dataset))


def _errors(work: Work, split: Split) -> Fields:
    model, report = work.model, partial(work.report, "predicting")
    if not (model.classifier or model.regressor):
        errors = map_chunks(lambda cases: model.reconstruct(cases).error, split.inputs, report)
        return {"reconstruction_squared": errors.mean()}
    if not len(split.labelled()):
        return {}
    found = evaluate(model, split, report)
    if model.regressor:
        return found.scores
    return {
        **found.scores,
        "confusion_matrix": found.confusion_matrix.tolist(),
        "class_error_rates": found.class_error_rates,
        "coverage": found.coverage,
    }
