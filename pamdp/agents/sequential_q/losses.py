"""The terms of sequential Q's loss, on [batch] tensors. Values and targets are mapped to [-1, 1].

Each loss is written as its gradient times the network's output, which has that gradient for less work.
"""

from typing import Any

from torch import Tensor

from pamdp.compiling.matmul import stored

LEAST_SLOPE = 1e-4  # limits the magnification
LEAST_MEAN_ERROR = 1e-12  # for a batch without errors
LEAST_RELATIVE_ERROR = 0.01  # or the logarithm of an exact state's usual error would fall for ever
LARGEST_SURPRISE = 10


def magnified_error(value: Tensor, target: Tensor, flat_slope: Tensor) -> Tensor:
    """Return δ = m · (v − y), where v = tanh f, and m = max(1, flat_slope / (1 − v²)).

    One huge penalty crowds all other values into the flat end of the tanh, so errors there are magnified.
    """
    return stored((value - target) * (flat_slope / (1 - value * value + LEAST_SLOPE)).clamp(min=1))


def predicted_log_error(hidden: Tensor, layer: Any) -> Tensor:
    """Return a prediction of the size of each state's TD errors, [batch]. It trains no shared layer."""
    return (hidden.detach() * layer.weight).sum(1) + layer.bias


def value_loss(logit: Tensor, error: Tensor, usual_error: Tensor, error_floor: Tensor) -> Tensor:
    """Σ w · m · H / Σ w, with the weights w = 1 / (u + error_floor), for a state's usual error u.

    H = −q log p − (1 − q) log(1 − p) is the cross-entropy of p = (1 + v) / 2 against q = (1 + y) / 2.
    Its gradient at the logit f is v − y, so that of m · H is δ.
    """
    weight = stored(1 / (usual_error + error_floor))
    return (weight * error * logit).sum() / weight.sum()


def error_loss(log_error: Tensor, error: Tensor, usual_error: Tensor) -> Tensor:
    """The mean of log u + z / u: a gamma regression, which brings u to a state's mean z = |δ| / mean |δ|.

    Its gradient at log u is 1 − z / u, which is clipped.
    """
    relative_error = error.abs() / (error.abs().mean() + LEAST_MEAN_ERROR) + LEAST_RELATIVE_ERROR
    return ((1 - relative_error / usual_error).clamp(min=-LARGEST_SURPRISE) * log_error).mean()
