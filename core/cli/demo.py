"""The `demo` command."""

import click


@click.command()
@click.option(
    "--events", type=click.IntRange(20_000), default=200_000, help="The shift comes halfway."
)
@click.option("--rate", type=click.FloatRange(100), default=10_000, help="Events a second.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Of the simulator.")
def demo(events: int, rate: float, seed: int) -> None:
    """Watch two workers learn a shipping service's prices, on a local Kafka."""
    from streamgrad.cli.shipping_demo import run_demo

    run_demo(events, rate, seed)


COMMANDS = (demo,)
