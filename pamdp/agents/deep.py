"""What all agents with networks share."""

from typing import Any, ClassVar

from pamdp.agents.base import Agent
from pamdp.compiling.torch_state import torch_numerics
from pamdp.parts.networks import Builder


class DeepAgent(Agent):
    compiles = convolves = True
    numerics = staticmethod(torch_numerics)
    encoder: ClassVar[Any] = None  # makes, from the problem, the module that each network begins with

    def builder(self, *layers: Any, **options: Any) -> Builder:
        """The arguments are those of `Builder` that say how layers are made."""
        return Builder(self.problem, self.rng, type(self).encoder, *layers, **options)
