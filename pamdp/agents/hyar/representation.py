"""Learning an action representation from experience, and translating between latent and real actions.

A latent action is an embedding e beside a code z, all in [-1, 1]. The code's range stands for the VAE's
latent values between their central percentiles.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pamdp.agents.hyar.vae import ActionVAE, Moves
from pamdp.compiling.compiler import Compiler
from pamdp.limits import require_memory, training_bytes, weight_count
from pamdp.parts.gauges import Gauges
from pamdp.parts.networks import Builder, allowed_by, one_hot, tensor
from pamdp.parts.optimiser import Report, TrainState
from pamdp.parts.replay import Replay
from pamdp.problem import Problem
from pamdp.settings import Count, NonNegative, Settings, Share, Sizes, setting
from pamdp_envs.actions import centre_and_radius

SURVEYS = 20  # the bounds rest on this many samples, and a step of training replaces the oldest
CHUNK = 16  # stale codes are few, so they are encoded in batches of this size


@dataclass(frozen=True, kw_only=True)
class RepresentationSettings(Settings):
    embedding_size: Count = setting(6, "Dimensions of an action's embedding.")
    latent_size: Count = setting(6, "Dimensions of the code for its parameters.")
    vae_layers: Sizes = setting((256, 256, 256), "The hidden layers of the encoder, and of the decoder.")
    vae_batch_size: Count = setting(64, "Transitions in an update of the VAE.")
    vae_memory_size: Count = setting(1_000_000, "Transitions kept for the VAE, the warm-up's among them.")
    learning_rate_vae: NonNegative = setting(1e-4, "Adam's rate for the VAE and the embeddings.")
    dynamics_weight: NonNegative = setting(1.0, "The weight of the error in the observation's change.")
    parameter_weight: NonNegative = setting(2.0, "The weight of the error in the decoded parameters.")
    kl_weight: NonNegative = setting(0.5, "The weight of the mean KL divergence.")
    latent_coverage: Share = setting(0.96, "The central share of encodings that a code's range covers.")
    bounds_samples: Count = setting(5000, "Encodings from which that range and the mean error are taken.")
    relabel_noise: NonNegative = setting(0.1, "The spread of noise on a relabelled embedding.")
    relabel_threshold: NonNegative = setting(
        5.0, "Encode again when a stored code's prediction error is this many times the mean."
    )


class Representation:
    """Its memory's actions are rows of the action's index, its own parameters padded to W, and the mask."""

    saved = ("memory", "vae", "bounds", "tolerance", "surveys")
    reported = (
        *("dynamics_loss", "parameter_loss", "kl_loss", "vae_gradient_norm"),
        *("relabelled_embeddings", "relabelled_codes"),
    )

    def __init__(
        self,
        builder: Builder,
        settings: RepresentationSettings,
        batch_size: int,
        compiler: Compiler,
        gauges: Gauges,
    ) -> None:
        self.problem = problem = builder.problem
        self.settings, self.rng = settings, builder.rng
        _require_vae_memory(problem, settings)
        embedding_size, latent_size = self._sizes = [settings.embedding_size, settings.latent_size]
        self.network = network = ActionVAE(builder, embedding_size, latent_size, settings.vae_layers)
        self.vae = TrainState.of(network, settings.learning_rate_vae)
        self.widths = [1, problem.most_parameters, problem.actions.count * problem.masked]
        self.memory = Replay(
            settings.vae_memory_size,
            problem.observation_size,
            sum(self.widths),
            settings.vae_batch_size,
            problem.pictures,
        )
        self.bounds = tensor([np.zeros(latent_size), np.ones(latent_size)])  # centre and radius
        self.tolerance = torch.zeros(1)
        # Each row is an encoding beside its prediction error.
        self.surveys = np.zeros(
            (SURVEYS, -(-settings.bounds_samples // SURVEYS), latent_size + 1), np.float32
        )

        row = self.memory.sampled.shape[1]
        self._noise = torch.zeros(settings.vae_batch_size, latent_size)
        shares = tensor([settings.dynamics_weight, settings.parameter_weight, settings.kl_weight])
        self._train = gauges.bind(compiler, self._descend, self.memory.sampled, self._noise, shares, self.vae)

        checked = [torch.zeros(batch_size, size) for size in (row, sum(self._sizes), embedding_size)]
        verdicts = [torch.zeros(batch_size, embedding_size), torch.zeros(batch_size)]
        self._check = gauges.bind(
            compiler, self._write_check, verdicts, checked, network, self.bounds, self.tolerance
        )
        chunk = [torch.zeros(CHUNK, size) for size in (latent_size, row, latent_size)]
        self._encode = compiler.bind(self._write_codes, *chunk, network, self.bounds)
        self._checked, self._verdicts, self._chunk = (
            [value.numpy() for value in group] for group in (checked, verdicts, chunk)
        )

    def moves(self, rows: Tensor) -> Moves:
        batch = self.memory.columns(rows)
        action, parameters, mask = batch.action.split(self.widths, 1)
        chosen, change = (
            one_hot(action[:, 0], self.problem.actions.count),
            batch.next_observation - batch.observation,
        )
        return Moves(batch.observation, chosen, parameters, change, allowed_by(mask))

    def realise(
        self, network: ActionVAE, bounds: Tensor, observation: Tensor, latent: Tensor, allowed: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the actions [batch] and parameters [batch, W] that latent actions stand for."""
        embedding, code = latent.split(self._sizes, 1)
        chosen = network.nearest(embedding, allowed)
        decoded = network.decode(observation, chosen, bounds[0] + bounds[1] * code)
        return chosen.argmax(1), network.own_parameters(decoded, chosen)

    def pretrain(self, steps: int) -> None:
        for _ in range(steps):
            self._step()
        self._survey(range(SURVEYS))

    def refine(self) -> None:
        """Take one step, and bring the bounds up to date."""
        self._step()
        self._survey([self.vae.steps % SURVEYS])

    def relabel(self, latent: np.ndarray, ages: np.ndarray) -> None:
        """Correct, in place, latent actions that no longer mean what was done `ages` steps ago."""
        rows, given, jitter = self._checked
        rows[:], given[:] = self.memory.aged(ages), latent
        self.rng.standard_normal(dtype=np.float32, out=jitter)
        jitter *= self.settings.relabel_noise
        self._check()
        embeddings, is_stale = self._verdicts
        size, stale = self.settings.embedding_size, is_stale.nonzero()[0]
        latent[:, :size] = embeddings
        codes, chunk, noise = self._chunk
        for start in range(0, len(stale), CHUNK):
            some = stale[start : start + CHUNK]
            chunk[: len(some)] = rows[some]
            self.rng.standard_normal(dtype=np.float32, out=noise)
            self._encode()
            latent[some, size:] = codes[: len(some)]

    def _step(self) -> None:
        self.memory.sample(self.rng)
        self.rng.standard_normal(dtype=np.float32, out=self._noise.numpy())
        self._train()

    def _survey(self, replaced: Iterable[int]) -> None:
        """Encode fresh samples in place of some, and take the bounds and the tolerance from them all."""
        size, filled = self.surveys.shape[1], self.memory.filled
        for index in replaced:
            rows = self.memory.unpacked(filled[self.rng.integers(len(filled), size=size)])
            moves = self.moves(torch.from_numpy(rows))
            noise = self.rng.standard_normal((size, self.settings.latent_size), np.float32)
            latent, _ = self.network.encode(moves, torch.from_numpy(noise))
            decoded = self.network.decode(moves.observation, moves.chosen, latent)
            error = self.network.change_error(decoded, moves.change)
            self.surveys[index] = torch.cat([latent, error[:, None]], 1).numpy()
        samples, tail = np.concatenate(self.surveys), (1 - self.settings.latent_coverage) / 2
        self.bounds.numpy()[:] = centre_and_radius(*np.quantile(samples[:, :-1], [tail, 1 - tail], 0))
        self.tolerance[0] = self.settings.relabel_threshold * float(samples[:, -1].mean())

    def _descend(self, rows: Tensor, noise: Tensor, shares: Tensor, vae: TrainState) -> Report:
        def loss() -> tuple[Tensor, Report]:
            losses = self.network.losses(self.moves(rows), noise)
            return (shares * torch.stack(list(losses.values()))).sum(), losses

        return vae.minimise(loss, "vae")

    def _write_check(
        self,
        verdicts: list[Tensor],
        checked: list[Tensor],
        network: ActionVAE,
        bounds: Tensor,
        tolerance: Tensor,
    ) -> Report:
        """Write each row's right embedding, and whether its code is stale."""
        rows, latent, jitter = checked
        moves, (embedding, code) = self.moves(rows), latent.split(self._sizes, 1)
        kept = (network.nearest(embedding, moves.allowed) * moves.chosen).sum(1, keepdim=True)
        fresh = (moves.chosen @ network.table() + jitter).clamp(-1, 1)
        decoded = network.decode(moves.observation, moves.chosen, bounds[0] + bounds[1] * code)
        stale = (network.change_error(decoded, moves.change) >= tolerance).float()
        verdicts[0].copy_(torch.where(kept > 0, embedding, fresh))
        verdicts[1].copy_(stale)
        return {"relabelled_embeddings": 1 - kept.mean(), "relabelled_codes": stale.mean()}

    def _write_codes(
        self, codes: Tensor, rows: Tensor, noise: Tensor, network: ActionVAE, bounds: Tensor
    ) -> None:
        latent, _ = network.encode(self.moves(rows), noise)
        codes.copy_(((latent - bounds[0]) / bounds[1]).clamp(-1, 1))


def _require_vae_memory(problem: Problem, settings: RepresentationSettings) -> None:
    layers = (problem.observation_size + settings.embedding_size + settings.latent_size, *settings.vae_layers)
    rows = max(settings.vae_batch_size, settings.bounds_samples // SURVEYS)
    weights = 2 * weight_count((*layers, layers[-1]))  # an encoder and a decoder
    require_memory("Training this VAE", training_bytes(weights, rows * (sum(layers) + problem.actions.count)))
