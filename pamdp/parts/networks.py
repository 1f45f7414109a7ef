"""The layers that all deep agents are made of, and ways to read their outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from pamdp.errors import InputError, explained
from pamdp.parts.convolutions import PictureEncoder
from pamdp.problem import Problem

Activation = Literal["relu", "leaky-relu", "tanh"]
Initialisation = Literal["kaiming", "normal", "orthogonal", "pytorch"]
ACTIVATIONS = {"relu": nn.ReLU, "leaky-relu": nn.LeakyReLU, "tanh": nn.Tanh}


def tensor(values: object) -> Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.float32)


def parameter(values: object) -> nn.Parameter:
    """It needs a gradient only while `TrainState` takes one, so acting builds no graph."""
    return nn.Parameter(tensor(values).contiguous(), requires_grad=False)


def one_hot(index: Tensor, count: int) -> Tensor:
    """Turn [batch] indices, which may be floats, into [batch, count]. Unlike `gather`, its uses fuse."""
    return (index[:, None] == torch.arange(count)).float()


def of_chosen(values: Tensor, chosen: Tensor | None) -> Tensor:
    """Return the [batch] values of one-hot actions, or without those all [batch, K] values."""
    return values if chosen is None else (values * chosen).sum(1)


def allowed_by(mask: Tensor) -> Tensor | None:
    """Read [batch, K] masks that were stored as floats. A problem without masks stores no columns."""
    return mask > 0 if mask.shape[1] else None


def among(values: Tensor, allowed: Tensor | None) -> Tensor:
    """Put the [batch, K] values of forbidden actions below all others."""
    return values if allowed is None else values.masked_fill(~allowed, -torch.inf)


def best_value(values: Tensor, allowed: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the highest of [batch, K] values among the allowed actions, and its index."""
    best, index = among(values, allowed).max(1)
    return best, index


class Linear(nn.Module):
    """As `nn.Linear`, but its weight is [inputs, outputs], which compiles to faster code."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray) -> None:
        super().__init__()
        self.weight, self.bias = parameter(weight), parameter(bias)

    def forward(self, values: Tensor) -> Tensor:
        return values @ self.weight + self.bias


class MLP(nn.Module):
    """An encoder of the observation, then layers of which the first is `Linear`. It may take more inputs."""

    def __init__(self, encoder: nn.Module, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.encoder, self.layers = encoder, nn.ModuleList(layers)

    def forward(self, observation: Tensor, *others: Tensor) -> Tensor:
        features = self.encoder(observation)
        return self.from_layer(0, torch.cat([features, *others], 1) if others else features)

    def of_pair(self, observation: Tensor, other: Tensor) -> Tensor:
        """As `forward`, but a gradient for `other` skips the observation's part of the first layer."""
        features, for_features, for_other, bias = self.first_layer(observation)
        return self.from_layer(1, features @ for_features + other @ for_other + bias)

    def first_layer(self, observation: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the features, the first weight's rows for them and for the other inputs, and its bias."""
        features, first = self.encoder(observation), next(iter(self.layers))
        assert isinstance(first, Linear)
        sizes = [features.shape[1], len(first.weight) - features.shape[1]]
        return features, *first.weight.split(sizes), first.bias  # type: ignore[return-value]

    def from_layer(self, start: int, values: Tensor) -> Tensor:
        for layer in islice(self.layers, start, None):
            values = layer(values)
        return values


def _frozen_as_buffers(network: nn.Module) -> nn.Module:
    """`TrainState` trains every parameter. Ours need no gradient until then, frozen or not."""
    for layer in network.modules():
        for name, weight in list(layer.named_parameters(recurse=False)):
            if not (weight.requires_grad or isinstance(layer, Linear)):
                delattr(layer, name)
                layer.register_buffer(name, weight.detach())
    return network


@dataclass(frozen=True)
class Builder:
    """Makes an agent's networks, with weights drawn from its generator."""

    problem: Problem
    rng: np.random.Generator
    encoder_class: Callable[[Problem], nn.Module] | None = None
    activation: Activation = "relu"
    initialisation: Initialisation = "kaiming"
    hidden_std: float = 0.01

    def encoder(self) -> tuple[nn.Module, int]:
        """Return a new encoder of [batch, D] observations, and its number of features."""
        size = self.problem.observation_size
        if self.encoder_class is None and self.problem.pictures:
            pictures = PictureEncoder(self.problem, replace(self, initialisation="kaiming").drawn)
            return pictures, pictures.size
        if self.encoder_class is None:
            return nn.Identity(), size
        with explained("Cannot use the encoder"):
            encoder = _frozen_as_buffers(self.encoder_class(self.problem)).requires_grad_(False).eval()
            shape = encoder(torch.zeros(2, size)).shape
        if len(shape) != 2 or shape[0] != 2:
            raise InputError(
                f"An encoder maps [batch, {size}] to [batch, features], not [2, {size}] to {[*shape]}."
            )
        return encoder, shape[1]

    def mlp(self, sizes: Sequence[int], others: int = 0, output_std: float | None = None) -> MLP:
        """Return a network of the observation and `others` more inputs. The last size is its output's."""
        encoder, features = self.encoder()
        return MLP(encoder, self.layers((features + others, *sizes), output_std))

    def layers(self, sizes: Sequence[int], output_std: float | None = None) -> list[nn.Module]:
        """Return hidden layers and a linear output. Without `output_std`, that starts as torch's would."""
        weight, bias = self._uniform(*sizes[-2:])
        output = Linear(weight if output_std is None else self.rng.normal(0, output_std, weight.shape), bias)
        return [*self.hidden(sizes[:-1]), output]

    def hidden(self, sizes: Sequence[int]) -> list[nn.Module]:
        """Return the layers between these sizes. A norm added here is in every network that has them."""
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(sizes):
            layers += [Linear(*self.drawn(inputs, outputs)), ACTIVATIONS[self.activation]()]
        return layers

    def drawn(self, inputs: int, outputs: int) -> tuple[Any, Any]:
        """Return a hidden layer's first weight and bias."""
        if self.initialisation == "pytorch":
            return self._uniform(inputs, outputs)
        if self.initialisation == "orthogonal":
            left, _, right = np.linalg.svd(self.rng.standard_normal((inputs, outputs)), full_matrices=False)
            return np.sqrt(2) * left @ right, np.zeros(outputs)
        std = np.sqrt(2 / inputs) if self.initialisation == "kaiming" else self.hidden_std
        return self.rng.normal(0, std, (inputs, outputs)), np.zeros(outputs)

    def _uniform(self, inputs: int, outputs: int) -> tuple[Any, Any]:
        limit = inputs**-0.5
        bias = (
            self.rng.uniform(-limit, limit, outputs)
            if self.initialisation == "pytorch"
            else np.zeros(outputs)
        )
        return self.rng.uniform(-limit, limit, (inputs, outputs)), bias
