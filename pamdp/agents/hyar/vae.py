"""HyAR's representation of a hybrid action: a table of embeddings, and a conditional VAE for parameters."""

from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from pamdp.parts.networks import MLP, Builder, among, one_hot, parameter, tensor
from pamdp.parts.optimiser import Report

LOG_STD_RANGE = (-4, 15)


class Moves(NamedTuple):
    """A batch of actions with their effects. W is the most parameters that an action has."""

    observation: Tensor  # [batch, D]
    chosen: Tensor  # one-hot [batch, K]
    parameters: Tensor  # [batch, W], the action's own and then zeros
    change: Tensor  # [batch, D], of the observation
    allowed: Tensor | None  # bool [batch, K], if the problem has masks


class Conditioned(nn.Module):
    """Layers on some values, the first of which is gated by the observation and the action's embedding."""

    def __init__(self, builder: Builder, inputs: int, embedding_size: int, layers: tuple[int, ...]) -> None:
        super().__init__()
        encoder, features = builder.encoder()
        self.gate = MLP(encoder, builder.hidden((features + embedding_size, layers[0])))
        self.first = nn.Sequential(*builder.hidden((inputs, layers[0])))
        self.rest = nn.Sequential(*builder.hidden(layers))

    def forward(self, values: Tensor, observation: Tensor, embedding: Tensor) -> Tensor:
        return self.rest(self.gate(observation, embedding) * self.first(values))


class ActionVAE(nn.Module):
    def __init__(
        self, builder: Builder, embedding_size: int, latent_size: int, layers: tuple[int, ...]
    ) -> None:
        super().__init__()
        problem, width, last = builder.problem, builder.problem.most_parameters, layers[-1]
        self.present = tensor(np.arange(width) < np.array(problem.actions.sizes)[:, None])
        self.embeddings = parameter(builder.rng.uniform(-1, 1, (problem.actions.count, embedding_size)))
        self.encoder = Conditioned(builder, width, embedding_size, layers)
        self.latent_head = nn.Sequential(*builder.layers((last, 2 * latent_size)))
        self.decoder = Conditioned(builder, latent_size, embedding_size, layers)
        self.parameter_head = nn.Sequential(*builder.layers((last, width)))
        self.change_head = nn.Sequential(*builder.layers((last, last, problem.observation_size)))

    def table(self) -> Tensor:
        """Return every action's embedding, [K, E]."""
        return self.embeddings.tanh()

    def nearest(self, embedding: Tensor, allowed: Tensor | None) -> Tensor:
        """Return the allowed actions closest to [batch, E] points, one-hot."""
        table = self.table()
        # The squared distance, less the part that is the same for all actions.
        distance = table.square().sum(1) - 2 * embedding @ table.T
        return one_hot(among(-distance, allowed).argmax(1), len(table))

    def encode(self, moves: Moves, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return z ~ q(z | s, k, x), given standard normal noise, and q's divergence from N(0, 1)."""
        hidden = self.encoder(moves.parameters, moves.observation, moves.chosen @ self.table())
        mean, log_std = self.latent_head(hidden).chunk(2, 1)
        log_std = log_std.clamp(*LOG_STD_RANGE)
        std = log_std.exp()
        return mean + std * noise, (mean.square() + std.square() - 1) / 2 - log_std

    def decode(self, observation: Tensor, chosen: Tensor, latent: Tensor) -> Tensor:
        """Return the features from which `own_parameters` and `change_error` read."""
        return self.decoder(latent, observation, chosen @ self.table())

    def own_parameters(self, decoded: Tensor, chosen: Tensor) -> Tensor:
        """Return [batch, W] in [-1, 1], zero beyond the action's own."""
        return self.parameter_head(decoded).tanh() * (chosen @ self.present)

    def change_error(self, decoded: Tensor, change: Tensor) -> Tensor:
        """Return [batch], the mean squared error of the predicted change in the observation."""
        return (self.change_head(decoded).tanh() - change).square().mean(1)

    def losses(self, moves: Moves, noise: Tensor) -> Report:
        latent, divergence = self.encode(moves, noise)
        decoded = self.decode(moves.observation, moves.chosen, latent)
        error = self.own_parameters(decoded, moves.chosen) - moves.parameters
        return {
            "dynamics_loss": self.change_error(decoded, moves.change).mean(),
            "parameter_loss": error.square().mean(),
            "kl_loss": divergence.mean(),
        }
