"""Train `auto` without each of its parts in turn, and print a table of mean scores.

python benchmarks/ablation.py [--only PART] [--task TASK] [--jobs N]
"""

import tempfile
from functools import partial

import click
import gymnasium
import numpy as np
from tabulate import tabulate

import pamdp
from pamdp.agents.sequential_q.agent import SequentialQ
from pamdp_envs.actions import ActionSpace

SIZE = 6


class Ridge(gymnasium.Env):
    """One step, with three actions of six parameters. The context sets the best action and its best point.

    The reward is 1 there, and falls as a Gaussian whose axes are oblique and differ `narrowing` times
    in width. With an `offset`, observations are far from 0.
    """

    def __init__(self, narrowing=4, offset=0):
        self.offset, bound = offset, np.inf if offset else 1
        self.action_space = ActionSpace({name: [(-1, 1)] * SIZE for name in "abc"})
        self.observation_space = gymnasium.spaces.Box(-bound, bound, (3,), np.float64)
        rng = np.random.default_rng(1)
        self.slopes, self.centres = rng.uniform(-0.2, 0.2, (3, SIZE, 3)), rng.uniform(-0.4, 0.4, (3, SIZE))
        self.axes = (
            np.geomspace(0.5, 0.5 * narrowing, SIZE)[:, None] * np.linalg.qr(rng.normal(size=(SIZE, SIZE)))[0]
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.context = self.np_random.uniform(-1, 1, 3)
        return self.context + self.offset, {}

    def step(self, action):
        choice, parameters = action
        miss = self.axes @ (parameters[choice] - self.slopes[choice] @ self.context - self.centres[choice])
        height = 1 if choice == int(1.5 * (self.context[0] + 1)) else 0.6
        reward = height * np.exp(-miss @ miss)
        return self.context + self.offset, reward, True, False, {}


class SquaredError(SequentialQ):
    """Values are clamped, and the gradient is the squared error's, passed straight through the clamp."""

    @staticmethod
    def squash(logit):
        return logit.clamp(-1, 1)


class Unstandardised(SequentialQ):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.scaler.add = lambda observation: None


class Unconditioned(SequentialQ):
    def learn(self, outcome):
        super().learn(outcome)
        for network in (self.learner.critic.network, self.learner.average):
            for curve in network.curves[1:]:
                curve.earlier.zero_()


TASKS = {
    "Goal": ("goal", 300_000, range(5), "success"),
    "Platform": ("platform", 100_000, range(4), "success"),
    "ridge": (Ridge, 30_000, range(2), "return"),
    "narrow": (partial(Ridge, narrowing=16), 60_000, range(3), "return"),
    "offset": (partial(Ridge, offset=100), 60_000, range(3), "return"),
}
PARTS = {
    "nothing": (SequentialQ, {}),
    "cross-entropy": (SquaredError, {}),
    "magnified ends": (SequentialQ, {"flat_slope": 0}),
    "greedy chains": (SequentialQ, {"n_step": 1}),
    "slow advantages": (SequentialQ, {"advantage_scale": 1}),
    "smooth curves": (SequentialQ, {"smoothness": 0}),
    "conditioning": (Unconditioned, {}),
    "error weighting": (SequentialQ, {"error_floor": 1e6}),
    "opening nudges": (SequentialQ, {"opening_chance": 0}),
    "jitter": (SequentialQ, {"jitter": 0}),
    "recent replay": (SequentialQ, {"recent_share": 1}),
    "averaging": (SequentialQ, {"averaging": 0}),
    "standardising": (Unstandardised, {}),
}


def scores(part, task, jobs):
    (agent, settings), (env, steps, seeds, metric) = PARTS[part], TASKS[task]
    brief = {"evaluations": 1, "interim_episodes": 1, "progress": False}
    with tempfile.TemporaryDirectory() as out:
        run = pamdp.train(agent, env, steps=steps, seeds=seeds, out=out, jobs=jobs, **brief | settings)
        return run.scores[metric]


@click.command(help=__doc__)
@click.option("--only", multiple=True, type=click.Choice(list(PARTS)))
@click.option("--task", "tasks", multiple=True, type=click.Choice(list(TASKS)), default=list(TASKS)[:3])
@click.option("--jobs", type=int)
def main(only, tasks, jobs):
    rows = []
    for part in only or PARTS:
        results = [scores(part, task, jobs) for task in tasks]
        rows.append([part, *(f"{each.mean():.3f} ± {each.sem():.3f}" for each in results)])
        click.echo(rows[-1], err=True)
    click.echo(tabulate(rows, ["without", *tasks], tablefmt="github"))


if __name__ == "__main__":
    main()
