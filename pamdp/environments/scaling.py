"""Translation between an environment's own spaces and the scaled arrays of agents."""

import reprlib
from pkgutil import resolve_name
from typing import Self

import numpy as np

from pamdp.compiling.kernels import kernel
from pamdp.environments import units
from pamdp.environments.entities import like_entities
from pamdp.environments.spaces import Spaces
from pamdp.environments.trial import Findings
from pamdp.errors import InputError, unknown
from pamdp.problem import Choices, Problem, plain_columns
from pamdp.storage.interface import RULES, Interface, RewardUnits, StoredChoices
from pamdp_envs.actions import centre_and_radius, from_unit_range
from pamdp_envs.choices import ChoiceTranslator
from pamdp_envs.compiling import jitable

jitable(from_unit_range)

# Each module has a function `features`, and its bounds FEATURE_LOW and FEATURE_HIGH.
FEATURES = {"goal": "pamdp_envs.goal"}


class Scaling:
    def __init__(self, spaces: Spaces, interface: Interface) -> None:
        """Translate with a stored scaling. Raise `InputError` if that is of other spaces."""
        if interface.features not in (None, *FEATURES):
            raise unknown("features", str(interface.features), FEATURES)
        self.spaces, self.observations, self.actions = spaces, spaces.observations, spaces.actions
        self.interface, self.layout = interface, self.actions.layout
        sizes = self.actions.sizes.tolist() if isinstance(self.actions, ChoiceTranslator) else []
        stored = interface.choices
        found = (self.observations.size, self.layout.sizes, sizes)
        wanted = (interface.observation_size, interface.parameter_sizes, stored.sizes if stored else [])
        if found != wanted:
            raise InputError(
                f"The run was trained on {_described(*wanted)}, "
                f"but this environment has {_described(*found)}."
            )
        self._bounds = np.array([self.layout.low, self.layout.high])
        if not np.allclose([interface.parameter_low, interface.parameter_high], self._bounds, atol=0):
            raise InputError("This environment's parameters have other bounds than those of the run.")
        scaled = np.array([interface.scaled_low, interface.scaled_high])
        pictures = self.observations.pictures if interface.pictures else ()
        if pictures:
            scaled = self._with_pixels(scaled)
        low, high = scaled.repeat(found[0], axis=1) if scaled.shape[1] == 1 else scaled
        choices, image_shape = _as_arrays(stored) if stored else None, self.observations.image_shape
        self.problem = Problem(
            low, high, self.layout, interface.masked, image_shape, choices, pictures=pictures
        )
        self._features = resolve_name(FEATURES[interface.features]).features if interface.features else None
        self._scaling = np.array(centre_and_radius(low, high))
        self._reach = interface.reach or np.inf

    @classmethod
    def of(
        cls, findings: Findings, features: str | None, measured: bool = False, reach: float | None = None
    ) -> Self:
        """Scale observations by their bounds, or if `measured` by the trial's sample where those mislead."""
        spaces, sample = findings.spaces, findings.sample
        observations, layout = spaces.observations, spaces.actions.layout
        low, high = observations.low, observations.high
        if features:
            module = resolve_name(FEATURES[features])
            low, high = module.FEATURE_LOW, module.FEATURE_HIGH
        choices = _stored_choices(spaces)
        if measured and sample and not observations.image_shape:
            scaled = units.measured_range(low, high, sample, reach)
            scaled = units.pooled(scaled, choices.columns if choices else [])
        else:
            scaled = units.declared_range(low, high)
        scaled = scaled[:, plain_columns(len(low), observations.pictures)]
        interface = Interface(
            observation_size=observations.size,
            features=features,
            scaled_low=scaled[0].tolist(),
            scaled_high=scaled[1].tolist(),
            parameter_sizes=layout.sizes,
            parameter_low=layout.low.tolist(),
            parameter_high=layout.high.tolist(),
            masked=bool(spaces.masked),
            choices=choices,
            rules=RULES,
            pictures=bool(observations.pictures),
            reach=reach,
            rewards=units.reward_units(sample) if measured and sample else RewardUnits(),
            episode_steps=sample.episode_steps if sample else None,
            signature=findings.signature,
            source=findings.source,
        )
        return cls(spaces, interface)

    def encode(self, observation: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Write the agent's float32 view of raw float64 [N, observation_size] observations."""
        _scale(
            self._features(observation) if self._features else observation, self._scaling, self._reach, out
        )
        return out

    def decode(self, scaled: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Write [N, P] parameters in the task's units, clipped to their bounds."""
        _unscale(scaled, self._bounds, out)
        return out

    def _with_pixels(self, scaled: np.ndarray) -> np.ndarray:
        """Add the pixels' bounds to the [2, plain columns] that are stored."""
        observations = self.observations
        plain = plain_columns(observations.size, observations.pictures)
        if len(plain) != scaled.shape[1]:
            raise InputError("This environment's pictures have other sizes than those of the run.")
        whole = np.array([observations.low, observations.high])
        whole[:, plain] = scaled
        return whole


def _stored_choices(spaces: Spaces) -> StoredChoices | None:
    if not isinstance(actions := spaces.actions, ChoiceTranslator):
        return None
    arrays = (actions.sizes, actions.chooser, actions.chosen, *like_entities(actions, spaces.observations))
    return StoredChoices(*(array.tolist() for array in arrays))


def _as_arrays(stored: StoredChoices) -> Choices:
    arrays = {name: np.array(values, np.int64) for name, values in vars(stored).items()}
    return Choices(**arrays | ({} if stored.columns else {"columns": np.zeros((0, 0), np.int64)}))


def _described(observations: int, sizes: tuple[int, ...], choices: list[int]) -> str:
    actions = f"{len(sizes):,} actions with {sum(sizes):,} parameters {reprlib.repr(sizes)}"
    if choices:
        actions = f"{len(choices):,} choices {reprlib.repr(choices)} with {sum(sizes):,} parameters"
    return f"{observations:,} observations and {actions}"


@kernel
def _scale(values: np.ndarray, scaling: np.ndarray, reach: float, out: np.ndarray) -> None:
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            value = (values[row, column] - scaling[0, column]) / scaling[1, column]
            if abs(value) > reach:
                value = np.sign(value) * (reach + np.log1p(abs(value) - reach) * (reach > 1))
            out[row, column] = value


@kernel
def _unscale(scaled: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            low, high = bounds[0, column], bounds[1, column]
            value = from_unit_range(scaled[row, column], low, high)
            # Comparisons let a NaN through, for the environment to refuse.
            out[row, column] = low if value < low else high if value > high else value
