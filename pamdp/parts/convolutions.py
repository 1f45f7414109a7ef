"""The encoder of observations that hold pictures."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from pamdp.problem import Picture, Problem, plain_columns

Draw = Callable[[int, int], tuple[Any, Any]]  # gives a layer's [inputs, outputs] weight, and its bias

CELLS = 12  # the most along each side after the first layer, so that any size costs about the same
FILTERS, FEATURES = (16, 32), 64
LEAST_VARIANCE = 1e-4  # about one grey level


def filled(layer: nn.Conv2d | nn.Linear, draw: Draw) -> nn.Module:
    """Give weights to a layer that was made on the meta device, where it draws none from torch."""
    outputs, *inputs = shape = layer.weight.shape
    matrix, bias = draw(math.prod(inputs), outputs)
    layer.weight, layer.bias = (
        nn.Parameter(torch.tensor(values, dtype=torch.float32).contiguous(), requires_grad=False)
        for values in (matrix.T.reshape(shape), bias)
    )
    return layer


class Convolutions(nn.Module):
    """Reads one picture. It ends in a few normalised features, as in Yarats et al. 2021.

    The layers see the picture standardised, or a plain background would drown a small object. The channels'
    means and the spread, which that takes away, follow their features.
    """

    def __init__(self, picture: Picture, draw: Draw) -> None:
        super().__init__()
        self._picture, (channels, *sides) = picture, picture.channels_first
        strides: Any = [math.ceil(side / CELLS) for side in sides]
        cells = [math.ceil(side / stride) for side, stride in zip(sides, strides, strict=True)]
        kernel: Any = [stride + 2 for stride in strides]
        padding: Any = [1 + math.ceil(-side % step / 2) for side, step in zip(sides, strides, strict=True)]
        flat = FILTERS[1] * math.prod(math.ceil(count / 2) for count in cells)
        self.layers = nn.Sequential(
            filled(nn.Conv2d(channels, FILTERS[0], kernel, strides, padding, device="meta"), draw),
            nn.ReLU(),
            filled(nn.Conv2d(*FILTERS, 3, 2, 1, device="meta"), draw),
            nn.ReLU(),
            nn.Flatten(),
            filled(nn.Linear(flat, FEATURES, device="meta"), draw),
            nn.LayerNorm(FEATURES, elementwise_affine=False),
        )
        self.size = FEATURES + channels + 1

    def forward(self, observation: Tensor) -> Tensor:
        picture = self._picture
        pixels = observation[:, picture.columns].unflatten(1, picture.shape)
        pixels = pixels.permute(0, *(1 + axis for axis in picture.axes)).reshape(-1, *picture.channels_first)
        means = pixels.mean((2, 3), keepdim=True)
        centred = pixels - means
        spread = (centred.square().mean((1, 2, 3), keepdim=True) + LEAST_VARIANCE).sqrt()
        return torch.cat([self.layers(centred / spread), means.flatten(1), spread.flatten(1)], 1)


class PictureEncoder(nn.Module):
    """Gives each picture's features, and then the other columns as they are."""

    def __init__(self, problem: Problem, draw: Draw) -> None:
        super().__init__()
        readers = [Convolutions(picture, draw) for picture in problem.pictures]
        self.readers = nn.ModuleList(readers)
        self._others = torch.tensor(plain_columns(problem.observation_size, problem.pictures))
        self.size = sum(reader.size for reader in readers) + len(self._others)

    def forward(self, observation: Tensor) -> Tensor:
        features = [reader(observation) for reader in self.readers]
        return torch.cat([*features, observation[:, self._others]] if len(self._others) else features, 1)
