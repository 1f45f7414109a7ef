"""Q(s, x) for all K actions: the three architectures compared by Bester, James and Konidaris 2019.

Each returns [batch, K], or [batch] if it is also given one action for each row, one-hot.
"""

from collections.abc import Iterable
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from pamdp.compiling.matmul import stored
from pamdp.parts.networks import MLP, Builder, Linear, of_chosen, tensor


class JointQ(nn.Module):
    """One pass on all the parameters, so each action's value depends on the other actions' too."""

    def __init__(self, builder: Builder, layers: tuple[int, ...], output_std: float | None) -> None:
        super().__init__()
        problem = builder.problem
        self.mlp = builder.mlp((*layers, problem.actions.count), problem.parameter_size, output_std)

    def forward(self, observation: Tensor, parameters: Tensor, chosen: Tensor | None = None) -> Tensor:
        return of_chosen(self.mlp.of_pair(observation, parameters), chosen)


class MultiPassQ(nn.Module):
    """The same network, in K passes. Pass k sees zeros for other actions' parameters, and gives output k:

        stack([mlp(observation, parameters * (owner == k))[:, k] for k in range(K)], 1)

    That is computed without the passes' common work, and without the outputs that they discard.
    """

    def __init__(self, builder: Builder, layers: tuple[int, ...], output_std: float | None) -> None:
        super().__init__()
        problem, actions = builder.problem, builder.problem.actions
        mlp = builder.mlp((*layers, actions.count), problem.parameter_size, output_std)
        *hidden, last = mlp.layers
        self.hidden = MLP(mlp.encoder, hidden)
        self.output = Linear(np.asarray(last.weight).T, np.asarray(last.bias))  # pass k reads only row k
        self._owner = torch.tensor(actions.owner)
        # Row m holds the place of each action's m-th parameter, and whether the action has one.
        places = actions.offsets[:-1] + np.arange(problem.most_parameters)[:, None]
        present = places < actions.offsets[1:]
        self._slots = [
            (torch.tensor(at), tensor(has)) for at, has in zip(places * present, present, strict=True)
        ]

    def forward(self, observation: Tensor, parameters: Tensor, chosen: Tensor | None = None) -> Tensor:
        rows, biases = self.output.weight, self.output.bias
        if chosen is not None:
            hidden = self.hidden(observation, parameters * chosen[:, self._owner])
            return (hidden * (chosen @ rows)).sum(1) + (chosen * biases).sum(1)
        features, for_features, for_parameters, bias = self.hidden.first_layer(observation)
        # The passes differ only in what their own parameters add to the first layer.
        sums = (features @ for_features + bias)[:, None]
        for places, present in self._slots:
            sums = sums + stored(parameters[:, places] * present)[:, :, None] * stored(for_parameters[places])
        return (self.hidden.from_layer(1, sums) * rows).sum(2) + biases


class SplitQ(nn.Module):
    """A network for each action, given its own parameters, after `shared` layers on the observation."""

    def __init__(
        self, builder: Builder, layers: tuple[int, ...], output_std: float | None, shared: int
    ) -> None:
        super().__init__()
        encoder, features = builder.encoder()
        common, self._sizes = (features, *layers[:shared]), list(builder.problem.actions.sizes)
        self.shared = MLP(encoder, builder.hidden(common))
        self.heads = nn.ModuleList(
            MLP(nn.Identity(), builder.layers((common[-1] + size, *layers[shared:], 1), output_std))
            for size in self._sizes
        )

    def forward(self, observation: Tensor, parameters: Tensor, chosen: Tensor | None = None) -> Tensor:
        features, heads = self.shared(observation), cast(Iterable[MLP], self.heads)
        pairs = zip(heads, parameters.split(self._sizes, 1), strict=True)
        return of_chosen(torch.cat([head.of_pair(features, own) for head, own in pairs], 1), chosen)
