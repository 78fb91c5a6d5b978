"""The `demo` command."""

import click

from streamgrad.cli.commands.compile import compile_kernels

# The events or visits of each demo, and how many come a second.
_SIZES = {
    None: (200_000, 10_000),
    "shipping": (60_000, 1500),
    "search": (15_000, 500),
    "fraud": (60_000, 1500),
}


@click.command()
@click.option(
    "--loop",
    type=click.Choice(["shipping", "search", "fraud"]),
    help="Close the loop: the model prices, ranks or declines, and learns from what users do.",
)
@click.option(
    "--events",
    type=click.IntRange(1000),
    help="Events, or visits with --loop. Shipping's shift comes halfway.",
)
@click.option("--rate", type=click.FloatRange(100), help="Of those, a second.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Of the simulator.")
def demo(loop: str | None, events: int | None, rate: float | None, seed: int) -> None:
    """Watch two workers learn a shipping service's prices, on a local Kafka."""
    events, rate = events or _SIZES[loop][0], rate or _SIZES[loop][1]
    if not loop and events < 20_000:
        raise click.UsageError("Without --loop, --events must be 20,000 or more.")
    compile_kernels()  # once, or every process would do it at the same time
    if loop:
        from streamgrad.cli.demos.loop import run_loop_demo

        run_loop_demo(loop, events, rate, seed)
    else:
        from streamgrad.cli.demos.shipping import run_demo

        run_demo(events, rate, seed)
