"""Train an agent with its defaults on the examples, and print its final greedy returns.

python -m benchmarks.applied [--only CASE] [--agent NAME] [--seeds N] [--jobs N]

Run it from the repository's root. An example's rule and optimum are scored on the same episodes.
"""

import tempfile
from functools import partial
from itertools import product

import click
import numpy as np

import pamdp
from examples.channels import Channels
from examples.courier import Courier
from examples.crane import Crane
from examples.granary import Granary
from examples.inventory import Inventory
from examples.microgrid import Microgrid
from examples.mooring import Mooring
from examples.offloading import Offloading
from pamdp.seeding import SEED_LIMIT, Stream, copy_seed

CASES = {
    "offloading-10": (partial(Offloading, 10, 4), 200_000),
    "offloading-50": (partial(Offloading, 50, 5), 500_000),
    "channels": (Channels, 100_000),
    "microgrid": (Microgrid, 100_000),
    "inventory": (Inventory, 100_000),
    "crane": (Crane, 300_000),
    "granary": (Granary, 1_000_000),
    "courier": (Courier, 100_000),
    "mooring": (Mooring, 100_000),
}
WITH_MEMORY = ("courier", "mooring")
COPIES, EPISODES = 100, 1000
SCORING = {
    "evaluations": 1,
    "interim_episodes": 1,
    "evaluation_episodes": EPISODES,
    "evaluation_copies": COPIES,
}


def scripted_return(env, policy, seed, copies=COPIES, episodes=EPISODES):
    """Play the episodes of a seed's final evaluation."""
    total = 0.0
    for copy, episode in product(range(copies), range(1, 1 + episodes // copies)):
        observation, _ = env.reset(seed=copy_seed(Stream.EVALUATION.seed(seed), copy, episode) % SEED_LIMIT)
        ends = ()
        while not any(ends):
            observation, reward, *ends, _ = env.step(policy(observation))
            total += reward
    return total / episodes


@click.command(help=__doc__)
@click.option("--only", multiple=True, type=click.Choice(list(CASES)))
@click.option("--agent", default="auto")
@click.option("--seeds", default=5)
@click.option("--jobs", type=int)
def main(only, agent, seeds, jobs):
    for name in only or CASES:
        (make, steps), memory = CASES[name], name in WITH_MEMORY
        with tempfile.TemporaryDirectory() as out:
            options = {"steps": steps, "seeds": range(seeds), "memory": memory, "jobs": jobs}
            returns = pamdp.train(agent, make, out=out, progress=False, **options, **SCORING).scores["return"]
        click.echo(f"{name}: {returns.mean():.3f} ± {returns.std():.3f}, from {returns.round(3).tolist()}")
        for script in ("rule", "optimal"):
            if not memory and (policy := getattr(env := make(), script, None)):
                mean = np.mean([scripted_return(env, policy, seed) for seed in range(seeds)])
                click.echo(f"  {script}: {mean:.3f}")


if __name__ == "__main__":
    main()
