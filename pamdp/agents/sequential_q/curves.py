"""A parameter's advantage as a curve over [-1, 1]: a sum of cosines, whose peak is found on a grid."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from pamdp.compiling.matmul import stored
from pamdp.parts.networks import tensor


class Cosines(nn.Module):
    """The scales are buffers, which compiled code is given, so changing one needs no new compilation."""

    amplitudes: Tensor  # [M]
    on_grid: Tensor  # [M, G], the scaled cosines at evenly spaced points

    def __init__(self, count: int, smoothness: float, scale: float) -> None:
        super().__init__()
        orders = np.arange(1, count + 1)
        amplitudes = orders**-smoothness
        amplitudes *= 2 * scale / np.linalg.norm(amplitudes)
        on_grid = amplitudes[:, None] * np.cos(orders[:, None] * np.linspace(0, np.pi, 2 * count))
        self.register_buffer("amplitudes", tensor(amplitudes), persistent=False)
        self.register_buffer("on_grid", tensor(on_grid), persistent=False)

    def heights(self, coefficients: Tensor) -> Tensor:
        """Turn [batch, M] coefficients into the curve's [batch, G] heights on the grid."""
        return coefficients @ self.on_grid

    def advantage(self, coefficients: Tensor, at: Tensor, counts: Tensor) -> Tensor:
        """Return A(x) − max A, [batch], for [batch, 1] points x. It is 0 where `counts` is false."""
        heights = self.heights(coefficients.detach())
        best = _position(highest_point(heights), heights)
        orders = torch.arange(1, len(self.amplitudes) + 1) * (math.pi / 2)
        gap = torch.cos(orders * (at + 1)) - torch.cos(orders * (best + 1))
        return (coefficients * stored(self.amplitudes * gap * counts)).sum(1)


def peak(heights: Tensor) -> Tensor:
    """Return the vertex of the parabola through each row's highest point and its neighbours, [batch, 1]."""
    top, last = highest_point(heights), heights.shape[1] - 1
    # The cosines are mirrored at both ends.
    left, middle, right = heights.gather(
        1, torch.cat([abs(top - 1), top, last - abs(last - 1 - top)], 1).long()
    ).T
    offset = (right - left) / (4 * middle - 2 * left - 2 * right).clamp(min=1e-12)
    return _position(top + offset[:, None], heights)


def nearest_point(at: Tensor, heights: Tensor) -> Tensor:
    """Return the index of the grid's point that is nearest to each of [batch, 1] positions."""
    return ((at + 1) * ((heights.shape[1] - 1) / 2)).round().long()


def highest_point(heights: Tensor) -> Tensor:
    """Return where each row is highest, as a [batch, 1] float. This compiles to faster code than `argmax`."""
    is_top = heights == heights.amax(1, keepdim=True)
    return (is_top * torch.arange(float(heights.shape[1]))).amax(1, keepdim=True)


def _position(index: Tensor, heights: Tensor) -> Tensor:
    return index * (2 / (heights.shape[1] - 1)) - 1
