"""Hand-set starting parameters: a linear function of the observation."""

from dataclasses import dataclass

import numpy as np

from pamdp.errors import InputError
from pamdp.problem import Problem
from pamdp.settings import Matrix, Numbers, Settings, setting
from pamdp_envs.actions import centre_and_radius


@dataclass(frozen=True, kw_only=True)
class HandSetSettings(Settings):
    initialise_params: bool = setting(False, "Start from the hand-set parameters.")
    hand_set_bias: Numbers = setting(
        (), "A value for each parameter, in the task's units.", initialise_params=True
    )
    hand_set_weights: Matrix = setting(
        (), "A row for each parameter, multiplying the unscaled observation.", initialise_params=True
    )

    def check(self) -> None:
        super().check()
        if self.initialise_params and not self.hand_set_bias:
            raise InputError("initialise_params needs hand_set_bias, and this task comes with none.")

    def hand_set(self, problem: Problem, scaled: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return W [D, P] and b [P] for scaled observations, giving scaled parameters or the task's units."""
        inputs, outputs = problem.observation_size, problem.parameter_size
        if not self.initialise_params:
            return np.zeros((inputs, outputs)), np.zeros(outputs)
        inputs -= problem.remembered
        rows = self.hand_set_weights or [[0.0] * inputs] * outputs
        if len(self.hand_set_bias) != outputs or [len(row) for row in rows] != [inputs] * outputs:
            raise InputError(
                f"This task needs {outputs} values in hand_set_bias, and in hand_set_weights either "
                f"nothing or {outputs} rows of {inputs}."
            )
        weights = np.pad(np.array(rows).T, [(0, problem.remembered), (0, 0)])
        centre, radius = centre_and_radius(problem.observation_low, problem.observation_high)
        weights, bias = weights * radius[:, None], self.hand_set_bias + centre @ weights
        if scaled:
            centre, radius = centre_and_radius(problem.actions.low, problem.actions.high)
            return weights / radius, (bias - centre) / radius
        return weights, bias
