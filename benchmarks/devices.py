"""Time a batch of seeds on a device beside one seed on one core, by the wall clock, with warm caches.

python benchmarks/devices.py [--device cuda] [--seeds 30] [--steps N] [--preset NAME] [AGENT ENV]
"""

import tempfile
from time import perf_counter

import click
from tabulate import tabulate

import pamdp


@click.command(help=__doc__)
@click.argument("agent", default="mp-dqn")
@click.argument("env", default="goal")
@click.option("--device", default="cuda", show_default=True)
@click.option("--seeds", default=30, show_default=True, help="The size of the batch.")
@click.option("--steps", default=20_000, show_default=True)
@click.option("--preset")
@click.option("--compile/--no-compile", default=True, help="Compile the batch. The CPU's seed always is.")
def main(agent: str, env: str, device: str, seeds: int, steps: int, preset: str, compile: bool) -> None:
    rows = []
    for where, count in [("cpu", 1), (device, seeds)]:
        options = {"device": where, "seeds": range(count), "jobs": 1, "evaluations": 1, "progress": False}
        options |= {"preset": preset, "compile": compile or where == "cpu"}
        for budget in (1, steps):  # the first warms the caches
            with tempfile.TemporaryDirectory() as folder:
                started = perf_counter()
                run = pamdp.train(agent, env, steps=budget, out=folder, **options)
                whole, learning = perf_counter() - started, run.clock["seconds"].max()
                score = run.scores["return"].mean()
        rows.append([where, count, whole, learning / steps * 1e6, score])
    table = [[*row, row[3] / rows[0][3]] for row in rows]
    headers = ["device", "seeds", "whole call, s", "learning, µs a step", "mean return", "÷ one seed's"]
    click.echo(tabulate(table, headers, tablefmt="github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
