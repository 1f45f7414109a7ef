"""Sequential Q's update beside a plain rendering of its equations, with torch's own losses and Adam."""

import math

import pytest
import torch
from helpers import make_agent, play
from torch.distributions import Gamma
from torch.nn.functional import binary_cross_entropy_with_logits, layer_norm, relu

from pamdp.agents.sequential_q.losses import error_loss

SETTINGS = {"layers": (12, 10), "cosines": 5, "smoothness": 0.7, "advantage_scale": 0.3, "batch_size": 24}
SETTINGS |= {
    "num_envs": 4,
    "initial_memory_threshold": 10**6,
    "learning_rate": 0.01,
    "tau": 0.3,
    "gamma": 0.99,
}


class Reference:
    def __init__(self, agent):
        self.settings, self.sizes = agent.settings, torch.tensor(agent.problem.actions.sizes)
        self.target = {name: value.clone() for name, value in agent.learner.critic.network.named_parameters()}
        self.weights = {name: value.clone().requires_grad_() for name, value in self.target.items()}
        self.adam = torch.optim.Adam(self.weights.values(), self.settings.learning_rate, (0.9, 0.99))
        self.average, self.low, self.high, self.steps = dict(self.target), 0.0, 0.0, 0

    def read(self, weights, hidden):
        """Return the features, the actions' embeddings and f(s, ·)."""
        for layer in ("trunk.layers.0", "trunk.layers.3"):
            hidden = hidden @ weights[f"{layer}.weight"] + weights[f"{layer}.bias"]
            hidden = relu(layer_norm(hidden, hidden.shape[1:]))
        query, own = hidden @ weights["query.weight"] + weights["query.bias"], weights["embeddings.weight"]
        values = query[:, :1] + self.settings.advantage_scale / math.sqrt(16) * query[:, 1:] @ own.T
        return hidden, torch.cat([torch.ones(len(own), 1), own], 1), values

    def cosines(self, points):
        orders = torch.arange(1.0, self.settings.cosines + 1)
        amplitudes = orders**-self.settings.smoothness
        amplitudes *= 2 * self.settings.advantage_scale / amplitudes.norm()
        return amplitudes * torch.cos(orders * math.pi * (points[:, None] + 1) / 2)

    def logit(self, observation, action, parameters):
        """Return f(s, k, x), and the logarithm of the state's usual error."""
        weights, grid = self.weights, torch.linspace(-1, 1, 2 * self.settings.cosines)
        hidden, embeddings, values = self.read(weights, observation)
        logit, embedding = values[range(len(action)), action], embeddings[action]
        for level in range(parameters.shape[1]):
            context = (hidden @ weights["context.weight"]) * (1 + embedding @ weights["context.gain"])
            context = context + embedding @ weights["context.shift"]
            if level:
                earlier = parameters[:, :level] @ weights[f"curves.{level}.earlier"]
                context = context + earlier + weights[f"curves.{level}.bias"]
            curve = relu(context) @ weights[f"curves.{level}.weight"]
            taken = (curve * self.cosines(parameters[:, level])).sum(1)
            best = (curve @ self.cosines(grid).T).max(1).values
            logit = logit + torch.where(level < self.sizes[action], taken - best, 0)
        return logit, hidden.detach() @ weights["error.weight"] + weights["error.bias"]

    def update(self, batch, action, parameters, allowed):
        settings, values = self.settings, self.read(self.target, batch.next_observation)[2]
        best = (values if allowed is None else values.where(allowed, -math.inf)).max(1).values
        target = batch.reward + batch.discount * (self.low + (self.high - self.low) * (2 * best).sigmoid())
        self.low, self.high = min(self.low, target.min().item()), max(self.high, target.max().item())
        wanted = (target - self.low) / (self.high - self.low)

        logit, log_error = self.logit(batch.observation, action.long(), parameters)
        with torch.no_grad():
            chance = (2 * logit).sigmoid()  # (1 + tanh f) / 2
            magnification = (settings.flat_slope / (logit.cosh() ** -2 + 1e-4)).clamp(min=1)
            error, weight = (
                magnification * (chance - wanted).abs(),
                1 / (log_error.exp() + settings.error_floor),
            )
        cross_entropy = binary_cross_entropy_with_logits(2 * logit, wanted, reduction="none")
        log_error.register_hook(lambda gradient: gradient.clamp(min=-10 / len(gradient)))
        gamma_regression = -Gamma(1.0, 1 / log_error.exp()).log_prob(error / error.mean() + 0.01)
        self.adam.zero_grad()
        ((weight * magnification * cross_entropy).sum() / weight.sum() + gamma_regression.mean()).backward()
        self.adam.step()

        share, self.steps = 1 / (1 + settings.averaging * self.steps), self.steps + 1
        for name, value in self.weights.items():
            self.target[name] = self.target[name].lerp(value.detach(), settings.tau)
            self.average[name] = self.average[name].lerp(value.detach(), share)
        return torch.cat([value.grad.ravel() for value in self.weights.values()]).norm().item()


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("goal", {"flat_slope": 0.02, "error_floor": 0.3, "averaging": 0.1}),
        ("goal", {"flat_slope": 0.9, "error_floor": 0.01, "averaging": 0.8}),
        ("layout_envs:Nested-v0", {"flat_slope": 0.5, "error_floor": 5, "averaging": 0}),
        ("CartPole-v1", {"flat_slope": 0}),
    ],
)
def test_updates_follow_the_equations(env, settings):
    agent, envs = make_agent("sequential-q", env, **SETTINGS | settings)
    play(agent, envs, 40)
    (critic, average, bounds, _), replay = agent.learner, agent.replay
    for weight in critic.weights:  # some start at zero, which would hide their terms
        weight += torch.tensor(agent.rng.normal(0, 0.3, weight.shape))
    critic.target.load_state_dict(critic.network.state_dict())
    reference = Reference(agent)
    for _ in range(6):
        replay.sample(agent.rng)
        batch = replay.columns(replay.sampled)
        action, parameters, _, allowed = replay.choice(batch)
        norm = reference.update(batch, action, parameters, allowed)
        agent._calls().updates[0]()
        gauges = dict(zip(agent.gauges.headings, agent.gauges.take(), strict=True))
        assert gauges["critic_gradient_norm_mean"] == pytest.approx(norm, rel=1e-3)
    assert bounds.tolist() == pytest.approx([reference.low, reference.high], rel=1e-4)
    for ours, expected in (
        (critic.network, reference.weights),
        (critic.target, reference.target),
        (average, reference.average),
    ):
        torch.testing.assert_close(dict(ours.named_parameters()), expected, atol=1e-4, rtol=0)


def test_one_huge_error_moves_the_usual_error_only_so_far():
    log_error = torch.zeros(100, requires_grad=True)
    error_loss(log_error, torch.eye(100)[0], torch.ones(100)).backward()
    assert (100 * log_error.grad[:2]).tolist() == pytest.approx([-10, 0.99])
