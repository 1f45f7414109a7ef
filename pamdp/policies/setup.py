"""A run's choices, resolved into the objects that make its agents and environments."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from pamdp import user_code
from pamdp.agents.base import Agent
from pamdp.agents.lookup import find_agent
from pamdp.agents.memory import Remembering
from pamdp.compiling.compiler import Compiler
from pamdp.environments.lookup import EnvLike, Task, find_task
from pamdp.environments.scaling import Scaling
from pamdp.environments.sharing import shared
from pamdp.environments.streams import GlobalStreams
from pamdp.environments.trial import Findings, examine
from pamdp.errors import InputError
from pamdp.plan import Schedule
from pamdp.problem import Problem
from pamdp.registry import REGISTERED, name_of
from pamdp.seeding import SEED_LIMIT, Stream
from pamdp.settings import Settings
from pamdp.storage.manifest import Manifest


@dataclass
class Setup:
    agent_class: type[Agent]
    settings: Settings
    task: Task
    scaling: Scaling
    findings: Findings
    compiler: Compiler = field(default_factory=Compiler)
    memory: int = 0  # the bytes that one agent may come to need, once one has been built

    @classmethod
    def of(
        cls,
        manifest: Manifest,
        env: EnvLike | None = None,
        agent: str | type[Agent] | None = None,
        env_args: Mapping[str, Any] | None = None,
        max_episode_steps: int | None = None,
        play: bool = True,
    ) -> Self:
        """Resolve a stored run, on its own environment or on another with the same spaces.

        Without `play`, the environment takes no step, and the setup serves only for a policy.
        """
        agent_class = find_agent(manifest.learner, typed=False) if agent is None else find_agent(agent)
        ours = REGISTERED.get(name_of(agent_class)) == manifest.learner
        if not (agent is None or ours or manifest.learner.endswith(f":{agent_class.__qualname__}")):
            raise InputError(
                f"agent is for naming an outside agent again, and this run's is {manifest.agent}."
            )
        task = _stored_task(manifest) if env is None else find_task(env, typed=True)
        settings = manifest.env_settings
        if max_episode_steps is not None:
            settings = replace(settings, max_episode_steps=max_episode_steps)
        stored_args = manifest.env_args if is_own_task(manifest, task) else {}
        task = task.configured(settings, {**stored_args, **(env_args or {})})
        task, findings = examine(task, manifest.interface, play and not task.is_simulator)
        scaling = Scaling(findings.spaces, manifest.interface)
        kind = agent_class.settings_class
        return cls(agent_class, kind.of({**kind.formerly, **manifest.settings}), task, scaling, findings)

    @property
    def num_envs(self) -> int:
        return getattr(self.settings, "num_envs", self.agent_class.num_envs)

    def share(self, copies: int, processes: int = 1) -> None:
        """Find how the environment can give `copies` in each of as many `processes`."""
        self.task = shared(self.task, self.findings, copies, processes)

    def share_for_training(self, schedule: Schedule, evaluating: int, batch: int, processes: int) -> None:
        """As `share`, for a `batch` of seeds in each process, whose evaluations have `evaluating` copies."""
        alive = 1 if self.num_envs == evaluating == 1 else self.num_envs + evaluating
        self.share(batch * alive + bool(schedule.render_freq), processes)

    def agent(self, seed: int) -> Agent:
        rng = np.random.default_rng(Stream.AGENT.seed(seed))

        def make(problem: Problem) -> Agent:
            return self.agent_class(problem, self.settings, rng, self.compiler)

        problem = self.scaling.problem
        with closing(GlobalStreams(Stream.AGENT.seed(seed) % SEED_LIMIT)):  # from which torch's layers draw
            return Remembering(problem, make) if self.task.settings.memory else make(problem)


def is_own_task(manifest: Manifest, task: Task) -> bool:
    """A factory or an object without a lasting name may stand for the run's."""
    lasting = _is_lasting(task.name) and _is_lasting(manifest.env)
    return task.name == manifest.env or (manifest.env_from_factory and bool(task.factories) and not lasting)


def has_changed(manifest: Manifest, setup: Setup) -> bool:
    """Whether the task plays otherwise, and by a change. Some differ in every process, as sets' orders do."""
    same_code = manifest.interface.source == setup.findings.source
    named = not setup.task.factories or _is_lasting(setup.task.name)
    return not (same_code and named) and not plays_as_it_did(manifest, setup.findings)


def _is_lasting(factory: str) -> bool:
    return ":" in factory and "<" not in factory and not factory.startswith("__main__:")


def plays_as_it_did(manifest: Manifest, findings: Findings) -> bool:
    """Whether the trial's steps gave what they gave when the run began, as far as can be told."""
    then, now = manifest.interface.signature, findings.signature
    return not (then and now) or np.allclose(then, now, rtol=1e-5, atol=1e-5 * then[1])


def _stored_task(manifest: Manifest) -> Task:
    if manifest.env_from_factory:
        raise InputError(
            f"A stored run calls no factory, and this one's environment came from {manifest.env}. "
            "Give it again, with env= or --env module:function."
        )
    if not user_code.is_inert(list(manifest.env_args.values())):
        raise InputError(
            f"The run's env_args could name code: {manifest.env_args}. If you trust them, "
            f"add --env {manifest.env}."
        )
    return find_task(manifest.env, typed=False)
