"""Gradient ascent on `Parameters`.

Every gradient here is a product, leftᵀ right, so BLAS writes it straight into its destination: for plain
ascent, the weights themselves. An update is `begin`, then `add_gradient` for each array, which moves it.
"""

import math

import numpy as np

from rbm_engine.core.arrays import Floats
from rbm_engine.core.compiling import compiled
from rbm_engine.training.loop.state import Keep, Parameters
from rbm_engine.training.recipe.options import Schedule

WARM_UP = 0.03
ADAM_SQUARES_DECAY = 0.99


def scheduled_rate(rate: float, schedule: Schedule, done: float) -> float:
    """The learning rate when the fraction `done` of a stage has passed."""
    if schedule == "constant":
        return rate
    return rate * min(done / WARM_UP, 1.0) * (1 + math.cos(math.pi * done)) / 2


class Optimiser:
    """velocity = momentum × velocity + gradient − decay × weights; weights += rate × velocity.

    Weights decay and biases do not. With `biases` false, biases stay as they are. With nothing to `keep` a
    velocity, momentum is zero throughout, and two passes over the weights are saved.
    """

    def __init__(self, parameters: Parameters, weight_decay: float, biases: bool, keep: Keep | None) -> None:
        from scipy.linalg import get_blas_funcs  # slow to import, and planning a job does not need it

        self.parameters, self._weight_decay, self._biases = parameters, weight_decay, biases
        self._velocity = self._zeros(keep, "velocity") if keep else []
        self._gemm, self._gemv, self._axpy = get_blas_funcs(("gemm", "gemv", "axpy"), (parameters.vector,))

    def begin(self, rate: float, momentum: float, cases: int) -> None:
        self._rate, self._momentum, self._cases = rate, momentum, cases

    def add_gradient(self, index: int, left: Floats, right: Floats, plus: Floats | None = None) -> None:
        """The gradient of array `index` is (leftᵀ right + plus) / cases. For a bias, `left` is a vector."""
        values = self.parameters.arrays[index]
        decay = self._weight_decay if values.ndim == 2 else 0.0
        if not self._velocity:
            self._multiply_into(values, 1 - self._rate * decay, self._rate / self._cases, left, right, plus)
            return
        velocity = self._velocity[index]
        self._multiply_into(velocity, self._momentum, 1 / self._cases, left, right, plus)
        if decay:
            self._axpy(values.ravel(), velocity.ravel(), a=-decay)
        self._axpy(velocity.ravel(), values.ravel(), a=self._rate)

    def _zeros(self, keep: Keep, name: str) -> list[Floats]:
        return [keep(f"{name} {i}", np.zeros_like(array)) for i, array in enumerate(self.parameters.arrays)]

    def _multiply_into(
        self, target: Floats, keep: float, scale: float, left: Floats, right: Floats, plus: Floats | None
    ) -> None:
        """target = keep × target + scale × (leftᵀ right + plus). Transposes give BLAS its column order."""
        if target.ndim == 2:
            self._gemm(scale, right.T, left.T, keep, target.T, trans_b=True, overwrite_c=True)
        elif self._biases:
            self._gemv(scale, right.T, left, keep, target, overwrite_y=True)
        if plus is not None:
            self._axpy(plus.ravel(), target.ravel(), a=scale)


class Adam(Optimiser):
    """Kingma and Ba (2015), with the decoupled weight decay of Loshchilov and Hutter (2019)."""

    def __init__(self, parameters: Parameters, weight_decay: float, biases: bool, keep: Keep) -> None:
        super().__init__(parameters, weight_decay, biases, keep)
        self._squares, self._updates = self._zeros(keep, "squares"), keep("updates", np.zeros(1))
        self._gradients = [np.zeros_like(array) for array in parameters.arrays]

    def begin(self, rate: float, momentum: float, cases: int) -> None:
        super().begin(rate, momentum, cases)
        self._updates += 1
        count = float(self._updates[0])
        self._step = rate * math.sqrt(1 - ADAM_SQUARES_DECAY**count) / (1 - momentum**count)

    def add_gradient(self, index: int, left: Floats, right: Floats, plus: Floats | None = None) -> None:
        values, gradient = self.parameters.arrays[index], self._gradients[index]
        if values.ndim == 2 or self._biases:
            self._multiply_into(gradient, 0.0, 1 / self._cases, left, right, plus)
            keep = 1 - self._rate * self._weight_decay * (values.ndim == 2)
            constants = np.array([self._step, keep, self._momentum, ADAM_SQUARES_DECAY], values.dtype)
            moments = self._velocity[index].ravel(), self._squares[index].ravel()
            _adam_update(values.ravel(), gradient.ravel(), *moments, constants)


@compiled(error_model="numpy")
def _adam_update(values: Floats, gradient: Floats, means: Floats, squares: Floats, constants: Floats) -> None:
    """One pass over memory, where NumPy would make a dozen."""
    step, keep, means_decay, squares_decay = constants
    for i in range(len(values)):
        # The offset keeps a silent unit's moments from fading into denormals, which are very slow.
        slope = gradient[i] + np.float32(1e-15)
        mean = slope + means_decay * (means[i] - slope)
        square = slope * slope + squares_decay * (squares[i] - slope * slope)
        means[i], squares[i] = mean, square
        values[i] = keep * values[i] + step * mean / (np.sqrt(square) + np.float32(1e-8))
