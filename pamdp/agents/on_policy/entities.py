"""Weights that like entities share, such as the users of a network, each with its own choice."""

import numpy as np
import torch
from torch import Tensor, nn

from pamdp.agents.on_policy.options import Options, picked
from pamdp.parts.networks import ACTIVATIONS, Builder, parameter
from pamdp.problem import Choices

WIDTH = 32
# Scales all that lets entities differ, or reads beyond their columns. Adam would move these many weights as
# fast as the shared ones, and mostly by noise.
SLOW = 0.1


def entities_and_roles(choices: Choices) -> np.ndarray:
    """Return [K + P + 1, 2]: the entity of each logit, each mean and the value, and which ones are alike."""
    options = Options(choices)
    part = np.concatenate([options.choice, np.arange(len(choices.sizes), len(choices.entity))])
    value = np.pad(options.value, (0, len(choices.chooser)), constant_values=-1)
    _, role = np.unique(np.stack([choices.role[part], value]), axis=1, return_inverse=True)
    return np.stack([np.append(choices.entity[part], -1), np.append(role, -1)], 1)


class EntityOutputs(nn.Module):
    """One small network for all entities, of an entity's columns, its identity and the state's features.

    An output that is no entity's, such as the value, comes from the mean of the entities' features.
    """

    def __init__(self, builder: Builder, columns: np.ndarray, state_size: int, outputs: np.ndarray) -> None:
        """`outputs` are rows of `entities_and_roles`."""
        super().__init__()
        (entity, role), owned = outputs.T, outputs[:, 0] >= 0
        roles, role = np.unique(role[owned], return_inverse=True)
        self._columns, self._place = columns, len(columns) * len(roles) + (~owned).cumsum() - 1
        self._place[owned] = entity[owned] * len(roles) + role

        self.of_columns, self.bias = map(parameter, builder.drawn(columns.shape[1], WIDTH))
        self.of_state = parameter(np.zeros((state_size, WIDTH)))
        self.identity = parameter(np.zeros((len(columns), WIDTH)))
        self.hidden = nn.Sequential(ACTIVATIONS[builder.activation](), *builder.hidden((WIDTH, WIDTH)))
        self.own = parameter(np.zeros((WIDTH, len(roles))))
        self.common = parameter(np.zeros((WIDTH, (~owned).sum())))

    def forward(self, observation: Tensor, state: Tensor, unshared: Tensor) -> Tensor:
        """The `unshared` outputs are added, so it can learn all that a plain network can, in time."""
        seen = picked(observation, self._columns.ravel()).unflatten(1, self._columns.shape)
        context = self.identity + (state @ self.of_state)[:, None]
        features = self.hidden(seen @ self.of_columns + self.bias + SLOW * context)
        shared = torch.cat([(features @ self.own).flatten(1), features.mean(1) @ self.common], 1)
        return picked(shared, self._place) + SLOW * unshared
