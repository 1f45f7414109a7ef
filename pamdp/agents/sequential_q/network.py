"""A Q-network whose best action and parameters can be read off one after another.

    f(s, k, x) = f(s, k) + Σ_j [A_j(x_j | s, k, x_<j) − max A_j(· | s, k, x_<j)]

Every bracket is zero at its best and negative elsewhere, so f(s, k) is already the maximum over parameters.
Each A_j is a curve, a sum of cosines. Actions share all layers, and differ only in a learned embedding.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from pamdp.agents.sequential_q.critics import Critic, Plan, continued, worth
from pamdp.agents.sequential_q.curves import Cosines, nearest_point, peak
from pamdp.compiling.compiler import Compiler
from pamdp.compiling.matmul import stored
from pamdp.limits import require_training_memory, weight_count
from pamdp.parts.networks import MLP, Builder, Linear, among, one_hot, parameter, tensor
from pamdp.settings import Count, NonNegative, Positive, Settings, Sizes, setting

GREEDY = -1  # as a planned action
EMBEDDING = 16


@dataclass(frozen=True, kw_only=True)
class CurveSettings(Settings):
    layers: Sizes = setting((128, 128), "The hidden layers. Each parameter's curve adds one like the last.")
    cosines: Count = setting(96, "Terms in a parameter's curve. More give finer detail.")
    smoothness: NonNegative = setting(1.0, "The mth cosine is scaled by m to the minus this.")
    advantage_scale: Positive = setting(0.1, "How fast differences between actions move, beside the value.")


class QNetwork(nn.Module):
    query_scale: Tensor  # [E]; the first entry is the state's value, which all actions share

    def __init__(self, builder: Builder, settings: CurveSettings, batch_size: int) -> None:
        super().__init__()
        problem, normal, (encoder, features) = builder.problem, builder.rng.normal, builder.encoder()
        count, depth, cosines = problem.actions.count, problem.most_parameters, settings.cosines
        sizes, width = (features, *settings.layers), settings.layers[-1]
        require_training_memory(
            weight_count((*sizes, EMBEDDING, count)) + width * (width * (depth > 0) + depth * cosines),
            batch_size * (sum(sizes) + count + depth * (width + 4 * cosines)) + 3 * cosines**2,
        )
        self.trunk, self.sizes = MLP(encoder, normalised(builder.rng, sizes)), tensor(problem.actions.sizes)
        # A spread of 0 gives zeros. They are drawn all the same, or every seed's results would change.
        self.query = Linear(normal(0, 0, (width, EMBEDDING)), normal(0, 0, EMBEDDING))
        self.embeddings = nn.ParameterDict({"weight": parameter(normal(0, 1, (count, EMBEDDING - 1)))})
        self.error = Linear(normal(0, 0, width), normal(0, 0, 1))
        if depth:
            self.context = Context(builder.rng, width)
        self.curves = nn.ModuleList(Curve(builder.rng, width, cosines, level) for level in range(depth))
        self.cosines = Cosines(cosines, settings.smoothness, settings.advantage_scale)
        scales = [1] + [settings.advantage_scale / math.sqrt(EMBEDDING)] * (EMBEDDING - 1)
        self.register_buffer("query_scale", tensor(scales), persistent=False)

    def forward(self, observation: Tensor, allowed: Tensor | None = None) -> "QOutput":
        return QOutput(self, self.trunk(observation))

    def value_bias(self) -> Tensor:
        return self.query.bias

    @staticmethod
    def chooser(
        compiler: Compiler,
        critics: Sequence[Critic],
        seen: Tensor,
        allowed: Tensor,
        plan: Plan,
        choice: Tensor,
    ) -> Callable[[], object]:
        """Return a call that writes each row's action and its own parameters to `choice`."""
        return compiler.bind(_write_choice, critics, seen, allowed, plan, choice)

    @staticmethod
    def greedy_logits(critics: Sequence[Critic], observation: Tensor, allowed: Tensor | None) -> list[Tensor]:
        """Return each critic's f, [batch], for the action that they choose together."""
        if len(critics) == 1:
            return [among(critics[0].network(observation).action_values(), allowed).amax(1)]
        plan = Plan(torch.tensor(GREEDY), *torch.tensor([1.0, 0])[:, None, None].expand(2, 1, 1))
        return [logit[:, 0] for logit in _choose(critics, observation, allowed, plan)[1]]


def normalised(rng: np.random.Generator, sizes: Sequence[int]) -> list[nn.Module]:
    """Return hidden layers between these sizes, each with layer normalisation."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        weight, bias = (
            rng.normal(0, inputs**-0.5, (inputs, outputs)),
            rng.normal(0, 0.5 * (not layers), outputs),
        )
        layers += [Linear(weight, bias), LayerNorm(), nn.ReLU()]
    return layers


class LayerNorm(nn.Module):
    """As `nn.LayerNorm` without its weights, in a form that compiles to faster code."""

    def forward(self, values: Tensor) -> Tensor:
        centred = values - stored(values.mean(1, keepdim=True))
        return centred * stored((centred.square().mean(1, keepdim=True) + 1e-5).rsqrt())


class Context(nn.Module):
    """What all curves start from: the state's features, scaled and shifted by the action's embedding."""

    def __init__(self, rng: np.random.Generator, width: int) -> None:
        super().__init__()
        self.weight = parameter(rng.normal(0, width**-0.5, (width, width)))
        self.gain, self.shift = map(parameter, rng.normal(0, 0.5 * EMBEDDING**-0.5, (2, EMBEDDING, width)))

    def forward(self, hidden: Tensor, embedding: Tensor) -> Tensor:
        gain, shift = embedding @ self.gain, embedding @ self.shift
        return hidden @ self.weight * (1 + gain) + shift


class Curve(nn.Module):
    """Gives the [batch, M] coefficients of the parameter that follows `level` earlier ones."""

    def __init__(self, rng: np.random.Generator, width: int, cosines: int, level: int) -> None:
        super().__init__()
        self.weight = parameter(rng.normal(0, 0, (width, cosines)))
        if level:
            self.earlier = parameter(rng.normal(0, 1, (level, width)))
            self.bias = parameter(rng.normal(0, 0.5, width))

    def forward(self, context: Tensor, earlier: Tensor) -> Tensor:
        if earlier.shape[1]:
            context = context + self.bias + earlier @ self.earlier
        return torch.relu(context) @ self.weight


class QOutput:
    """What the network makes of a batch of observations."""

    def __init__(self, network: QNetwork, hidden: Tensor) -> None:
        self._network, self.hidden, self._count = network, hidden, len(network.sizes)
        self._query = network.query(hidden) * network.query_scale
        self._embeddings = torch.cat([torch.ones(self._count, 1), network.embeddings["weight"]], 1)

    def action_values(self) -> Tensor:
        """Return f(s, ·), [batch, K]: each action's value with its best parameters."""
        return self._query @ self._embeddings.T

    def value(self, action: Tensor, parameters: Tensor) -> Tensor:
        """Return f(s, k, x), [batch], for [batch] actions and their own [batch, depth] parameters."""
        network = self._network
        embedding, size = self.embedded(action)
        value = (self._query * embedding).sum(1)
        if not network.curves:
            return value
        context = network.context(self.hidden, embedding)
        for level, curve in enumerate(network.curves):
            coefficients = curve(context, parameters[:, :level])
            value = value + network.cosines.advantage(coefficients, parameters[:, level, None], size > level)
        return value

    def embedded(self, action: Tensor) -> tuple[Tensor, Tensor]:
        """Return these actions' [batch, E] embeddings, and their [batch, 1] numbers of parameters."""
        taken = one_hot(action, self._count)
        return taken @ self._embeddings, (taken * self._network.sizes).sum(1, keepdim=True)


def _write_choice(
    critics: Sequence[Critic], seen: Tensor, allowed: Tensor, plan: Plan, choice: Tensor
) -> None:
    choice.copy_(_choose(critics, seen, allowed if allowed.shape[1] else None, plan)[0])


def _choose(
    critics: Sequence[Critic], observation: Tensor, allowed: Tensor | None, plan: Plan
) -> tuple[Tensor, list[Tensor]]:
    """Choose the action, then each parameter given those before. Several critics also get their f for it."""
    networks, several = [critic.network for critic in critics], len(critics) > 1
    outputs, depth = [network(observation) for network in networks], len(networks[0].curves)
    logits = [output.action_values() for output in outputs]
    best = among(worth(critics, logits), allowed).argmax(1)
    action = torch.where(plan.action == GREEDY, best, plan.action)
    if several:
        logits = [own.gather(1, action[:, None].long()) for own in logits]
    chosen, contexts = observation[:, :0], []
    for network, output in zip(networks, outputs, strict=True) if depth else ():
        embedding, size = output.embedded(action)
        contexts.append(network.context(output.hidden, embedding))
    keep, add = (part.expand(len(part), depth) for part in plan[1:])
    for level in range(depth):
        heights = [
            network.cosines.heights(network.curves[level](context, chosen))
            for network, context in zip(networks, contexts, strict=True)
        ]
        options = continued(logits, heights)
        new = (keep[:, level, None] * peak(worth(critics, options)) + add[:, level, None]).clamp(-1, 1)
        chosen = torch.cat([chosen, new], 1)
        if several:
            reached = [own.gather(1, nearest_point(new, own)) for own in options]
            logits = [torch.where(size > level, *pair) for pair in zip(reached, logits, strict=True)]
    return torch.cat([action[:, None], chosen], 1), logits
