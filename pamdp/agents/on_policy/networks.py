"""The networks that give a stochastic policy and its value, shared or apart."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from pamdp.agents.on_policy.distribution import Hybrid
from pamdp.agents.on_policy.entities import WIDTH, EntityOutputs, entities_and_roles
from pamdp.agents.on_policy.options import Options, choices_of
from pamdp.limits import require_training_memory, weight_count
from pamdp.parts.networks import MLP, Activation, Builder, parameter, tensor
from pamdp.settings import Settings, Sizes, setting

POLICY_GAIN = 0.01  # so that the first policy is nearly uniform and centred


@dataclass(frozen=True, kw_only=True)
class PolicySettings(Settings):
    layers: Sizes = setting((64, 64), "The hidden layers of each network.")
    activation: Activation = setting("tanh", "The hidden layers' activation.")
    initialisation: Literal["orthogonal", "pytorch"] = setting("orthogonal", "How weights are drawn.")
    shared_network: bool = setting(False, "One network gives both the policy and the value.")

    # Fixed, unless a subclass makes them settings.
    separate_actors = False
    squash_mean = False
    initial_std = 1.0
    lstm_size = 0


class LSTM(nn.Module):
    """An LSTM (Hochreiter and Schmidhuber 1997) that forgets where an episode starts, unlike `nn.LSTM`."""

    def __init__(self, rng: np.random.Generator, inputs: int, size: int) -> None:
        super().__init__()
        self.weight = parameter(rng.normal(0, (inputs + size) ** -0.5, (inputs + size, 4 * size)))
        self.bias = parameter(np.repeat([1, 0, 0, 0], size))  # the forget gate starts open

    def forward(self, inputs: Tensor, starts: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs for B sequences, and the state after them.

        `inputs` is [steps · B, D], step by step. `state` is [B, 2 · size], and is wiped before each step
        that `starts` [steps · B, 1] marks with 1.
        """
        output, cell = state.chunk(2, 1)
        for_inputs, for_output = self.weight.split([inputs.shape[1], output.shape[1]])
        drives, outputs = inputs @ for_inputs + self.bias, []
        for drive, kept in zip(drives.split(len(state)), (1 - starts).split(len(state)), strict=True):
            forget, admit, emit, candidate = (drive + (kept * output) @ for_output).chunk(4, 1)
            cell = forget.sigmoid() * kept * cell + admit.sigmoid() * candidate.tanh()
            output = emit.sigmoid() * cell.tanh()
            outputs.append(output)
        return torch.cat(outputs), torch.cat([output, cell], 1)


class Network(nn.Module):
    """An encoder and hidden layers, perhaps an LSTM, and linear outputs, which like entities may share."""

    def __init__(
        self,
        builder: Builder,
        settings: PolicySettings,
        encoder: nn.Module,
        features: int,
        outputs: np.ndarray,
    ) -> None:
        """`outputs` are places among the K logits, the P means and the value."""
        super().__init__()
        choices = choices_of(builder.problem)
        gains = tensor(np.where(outputs < choices.sizes.sum() + len(choices.chooser), POLICY_GAIN, 1))
        sizes, lstm_size = (features, *settings.layers), settings.lstm_size
        lstm = LSTM(builder.rng, sizes[-1], lstm_size) if lstm_size else None
        inputs, orthogonal = lstm_size or sizes[-1], settings.initialisation == "orthogonal"
        (output,) = builder.layers((inputs, len(gains)), 1.0 if orthogonal else None)
        if orthogonal:
            output.get_parameter("weight").mul_(gains / math.sqrt(inputs))
        self.body, self.lstm, self.output = MLP(encoder, builder.hidden(sizes)), lstm, output
        self.entities = None
        if choices.columns.size:
            described = entities_and_roles(choices)[outputs]
            self.entities = EntityOutputs(builder, choices.columns, inputs, described)

    def forward(self, observation: Tensor, starts: Tensor, lstm_state: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(observation)
        if self.lstm:
            features, lstm_state = self.lstm(features, starts, lstm_state)
        outputs = self.output(features)
        return self.entities(observation, features, outputs) if self.entities else outputs, lstm_state


class PolicyNetworks(nn.Module):
    """The actors, then any critic of its own. Side by side they give K logits, P means and a value."""

    def __init__(self, builder: Builder, settings: PolicySettings, batch_size: int) -> None:
        super().__init__()
        self._problem = problem = builder.problem
        choices = choices_of(problem)
        self._squash_mean, self._options = settings.squash_mean, Options(choices)
        count, size = problem.mask_size, problem.parameter_size
        actors = [count, size] if settings.separate_actors else [count + size]
        outputs = [count + size + 1] if settings.shared_network else [*actors, 1]
        encoders = [builder.encoder() for _ in outputs]
        lstm_size = settings.lstm_size
        sizes = (encoders[0][1], *settings.layers, *[4 * lstm_size] * (lstm_size > 0), count + size)
        activations = sum(sizes) + 2 * WIDTH * len(choices.columns)
        require_training_memory(2 * (weight_count(sizes) + 4 * lstm_size**2), 2 * batch_size * activations)

        places = np.split(np.arange(sum(outputs)), np.cumsum(outputs[:-1], dtype=int))
        self.spread = nn.ParameterDict({"log_std": parameter(np.full(size, math.log(settings.initial_std)))})
        self.networks = nn.ModuleList(
            Network(builder, settings, *encoder, own) for encoder, own in zip(encoders, places, strict=True)
        )

        # What a policy is shown: the observation, the mask, whether an episode starts, and the LSTMs' state.
        self.shown_widths = [
            problem.observation_size,
            count * problem.masked,
            1,
            2 * lstm_size * len(outputs),
        ]

    @property
    def parts(self) -> list[nn.Module]:
        """Each has its own learning rate, and its gradient is clipped alone."""
        return [self.spread, *self.networks]

    def forward(self, shown: Tensor, length: int = 1) -> tuple[Hybrid, Tensor, Tensor]:
        """Return the policy and values [batch] along sequences of this length, and the LSTMs' next state."""
        observation, mask, starts, states = self._inputs(shown, length)
        results = [net(observation, starts, state) for net, state in zip(self.networks, states, strict=True)]
        outputs, next_state = (torch.cat(parts, 1) for parts in zip(*results, strict=True))
        logits, mean, value = outputs.split([self._problem.mask_size, self._problem.parameter_size, 1], 1)
        if self._squash_mean:
            mean = mean.tanh()
        allowed = mask > 0 if self._problem.masked else None
        return (
            Hybrid.of(logits, mean, self.spread["log_std"], self._options, allowed),
            value[:, 0],
            next_state,
        )

    def value(self, shown: Tensor, length: int) -> Tensor:
        observation, _, starts, states = self._inputs(shown, length)
        return self.networks[-1](observation, starts, states[-1])[0][:, -1]

    def _inputs(self, shown: Tensor, length: int) -> tuple[Tensor, Tensor, Tensor, tuple[Tensor, ...]]:
        observation, mask, starts, state = shown.split(self.shown_widths, 1)
        return observation, mask, starts, state[: len(shown) // length].tensor_split(len(self.networks), 1)
