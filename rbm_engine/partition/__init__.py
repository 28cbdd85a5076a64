"""The log partition function, log Z: summed exactly for a small RBM, estimated for any other."""

from rbm_engine.partition.methods import choose_method, estimated_seconds, log_partition
from rbm_engine.partition.result import LogZ, Method

__all__ = ["LogZ", "Method", "choose_method", "estimated_seconds", "log_partition"]
