"""The paper's layers, for an observation that is one picture."""

import math

from torch import nn

from pamdp.parts.convolutions import filled
from pamdp.parts.networks import ACTIVATIONS, Builder

# Channels, kernel size and stride of each layer.
MNIH_LAYERS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
MNIH_SMALLEST_SIDE = 36


def mnih_convolutions(builder: Builder, shape: tuple[int, ...]) -> tuple[nn.Module, int]:
    """Return Mnih et al.'s (2015) three layers, or one for a smaller image, and their number of features."""
    channels, *sides = shape
    layers = nn.Sequential(nn.Unflatten(1, shape))
    for outputs, kernel, stride in (
        MNIH_LAYERS if min(sides) >= MNIH_SMALLEST_SIDE else [(16, min(3, *sides), 1)]
    ):
        layer = filled(nn.Conv2d(channels, outputs, kernel, stride, device="meta"), builder.drawn)
        layers.extend([layer, ACTIVATIONS[builder.activation]()])
        channels, sides = outputs, [(side - kernel) // stride + 1 for side in sides]
    return layers.append(nn.Flatten()), channels * math.prod(sides)
