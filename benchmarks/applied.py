"""Train an agent with its defaults on the examples, and print each seed's final greedy return.

python -m benchmarks.applied [--only CASE] [--agent NAME] [--seeds 0-4] [--jobs N]

Run it from the repository's root.
"""

import tempfile

import click

import pamdp

CASES = {
    "offloading-10": ("offloading:Offloading", 200_000, {"env_args": {"users": 10, "servers": 4}}),
    "offloading-50": ("offloading:Offloading", 500_000, {"env_args": {"users": 50, "servers": 5}}),
    "channels": ("channels:Channels", 200_000, {}),
    "microgrid": ("microgrid:Microgrid", 100_000, {}),
    "inventory": ("inventory:Inventory", 100_000, {}),
    "crane": ("crane:Crane", 300_000, {}),
    "granary": ("granary:Granary", 300_000, {}),
    "courier": ("courier:Courier", 100_000, {"memory": True}),
    "mooring": ("mooring:Mooring", 100_000, {"memory": True}),
}
SCORING = {
    "evaluations": 1,
    "interim_episodes": 1,
    "evaluation_episodes": 1000,
    "evaluation_copies": 100,
    "progress": False,
}


@click.command(help=__doc__)
@click.option("--only", multiple=True, type=click.Choice(list(CASES)))
@click.option("--agent", default="auto")
@click.option("--seeds", default="0-4")
@click.option("--jobs", type=int)
def main(only, agent, seeds, jobs):
    for name in only or CASES:
        env, steps, options = CASES[name]
        with tempfile.TemporaryDirectory() as out:
            run = pamdp.train(
                agent, f"examples.{env}", steps=steps, seeds=seeds, out=out, jobs=jobs, **SCORING | options
            )
            returns = run.scores["return"]
        click.echo(f"{name}: {returns.mean():.3f} ± {returns.std():.3f}, from {returns.round(3).tolist()}")


if __name__ == "__main__":
    main()
