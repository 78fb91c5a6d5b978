"""The `simulate` command."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamgrad.cli.display.output import progress, show
from streamgrad.cli.display.results import published_text, score_text
from streamgrad.cli.options.common import (
    DEFAULT_BOOTSTRAP,
    USER_DELAY_S,
    config_option,
    json_option,
    partitions_option,
    rate_option,
    read_config,
    read_token,
)

if TYPE_CHECKING:
    from streamgrad.producers.simulators.players import Players
    from streamgrad.producers.simulators.simulation import Simulator


@click.group()
def simulate() -> None:
    """Publish the events of a seeded, simulated service, or play its users against a server."""


def _simulator_command(name: str, about: str, shift: str) -> None:
    @simulate.command(name, help=about)
    @config_option(required=False)
    @click.option("-o", "--output", metavar="FILE", help="In place of -c: write a CSV file.")
    @click.option("--server", metavar="URL", help="In place of -c: visit a `streamgrad serve`.")
    @click.option("--print-config", is_flag=True, help="Print a config for these events, and stop.")
    @click.option("--loop", is_flag=True, help="For --print-config: with a [join], for --server.")
    @click.option(
        "--bootstrap", default=DEFAULT_BOOTSTRAP, metavar="HOST:PORT", help="For --print-config."
    )
    @click.option(
        "--events",
        type=click.IntRange(0),
        default=100_000,
        help="How many, or visits with --server; 0 for no end.",
    )
    @click.option("--shift-at", type=click.IntRange(0), help=f"The event from which {shift}.")
    @click.option(
        "--delay",
        "delay_s",
        type=click.FloatRange(0, 86_400),
        default=USER_DELAY_S,
        help="With --server: the mean seconds until a user acts.",
    )
    @click.option(
        "--seed", type=click.IntRange(0), default=0, help="The same seed gives the same events."
    )
    @partitions_option
    @rate_option
    @json_option
    def command(
        config_path: Path | None,
        output: str | None,
        server: str | None,
        print_config: bool,
        loop: bool,
        bootstrap: str,
        events: int,
        shift_at: int | None,
        delay_s: float,
        seed: int,
        partitions: int | None,
        rate: float | None,
        as_json: bool,
    ) -> None:
        if sum(map(bool, (config_path, output, server, print_config))) != 1 or (
            output and not events
        ):
            raise click.UsageError(
                "Give one of -c FILE, -o FILE (with --events), --server URL and --print-config."
            )
        from streamgrad.producers.simulators import SIMULATORS
        from streamgrad.producers.simulators.simulation import write_tables

        make_simulator, make_config = SIMULATORS[name]
        simulator = make_simulator(seed, shift_at)
        if output:
            write_tables(simulator.events(events), output)
        elif config_path:
            show(
                _publish(simulator, config_path, events, partitions, rate), as_json, published_text
            )
        elif server:
            from streamgrad.producers.simulators.players import Players, ServerClient, score_report

            players = Players(simulator, ServerClient(server, read_token()), delay_s, seed)
            _play(players, events, rate)
            show(score_report(players, shift_at), as_json, partial(score_text, simulator))
        else:
            click.echo(make_config(name, bootstrap, loop).rstrip())


_simulator_command(
    "shipping",
    "Users are offered $10 to $50 to ship a parcel, and accept or not.",
    "users mind the price more",
)
_simulator_command(
    "search",
    "Users search a phone shop, see ten results, and click on some.",
    "other phones are in fashion",
)
_simulator_command(
    "fraud",
    "Cards pay at shops; thieves test cards in bursts, and chargebacks come late.",
    "thieves go more slowly",
)


def _publish(
    simulator: Simulator, config_path: Path, events: int, partitions: int | None, rate: float | None
) -> dict[str, Any]:
    from streamgrad.consumers.runtime.service import StopSignal
    from streamgrad.kafka.cluster import Cluster
    from streamgrad.producers.publisher import Publisher
    from streamgrad.producers.simulators.simulation import publish_tables

    config, signalled = read_config(config_path), StopSignal()
    publisher = Publisher(config, Cluster(config.kafka_properties()), partitions, rate)
    with progress("Publishing") as advance:
        for count in publish_tables(config, publisher, simulator.events(events or None), signalled):
            if advance:
                advance(count, publisher.published / events if events else None)
    return {"published": publisher.published, "topic": config.require_source().topics[0]}


def _play(players: Players, visits: int, rate: float | None) -> None:
    from streamgrad.consumers.runtime.service import StopSignal

    with progress("Visiting") as advance:
        for count in players.play(visits or None, rate, StopSignal()):
            if advance:
                advance(count, players.visits / visits if visits else None)
        players.finish()
