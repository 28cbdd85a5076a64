"""Everything that a model can be asked. An operation in this table gets a route, a job and a CSV form."""

from service.operations.generation import Inpaint, Sample
from service.operations.inference import Decode, Encode, Predict, Reconstruct
from service.operations.operation import Operation
from service.operations.partition import LogZOfModel
from service.operations.reading import Read
from service.operations.scoring import Evaluate, Score

OPERATIONS: dict[str, type[Operation]] = {
    operation.kind: operation
    for operation in (
        Predict,
        Read,
        Encode,
        Decode,
        Reconstruct,
        Sample,
        Inpaint,
        Score,
        Evaluate,
        LogZOfModel,
    )
}
