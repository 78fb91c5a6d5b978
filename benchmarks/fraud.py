"""The fraud simulator on real Kafka, beside exact windows that pandas computes beforehand."""

import argparse
import re
import tempfile
from itertools import product
from pathlib import Path

import pandas as pd
import pyarrow as pa

from benchmarks.harness import print_header, print_row
from streamgrad.kafka.broker import LocalBroker
from streamgrad.producers.simulators.fraud import Fraud, fraud_config
from testbed.pipeline import Pipeline, report

DELAY = "12h"
_WINDOWS = re.compile(r"\[windows\].*?\n\n", re.DOTALL)


def with_exact_windows(payments):
    timed = payments.assign(time=pd.to_datetime(payments["at"], unit="ms"), row=payments.index)
    by_card = timed.sort_values(["card", "row"])

    def earlier(span, column="amount"):
        return by_card.groupby("card").rolling(span, on="time", closed="left")[column]

    found = {
        "card_10m": earlier("10min").count().fillna(0).to_numpy(),
        "card_1d": earlier("1D").count().fillna(0).to_numpy(),
        "card_idle": by_card.groupby("card")["at"].diff().to_numpy() / 1000,
        "usual_amount": earlier("30D").mean().to_numpy(),
    }
    exact = payments.join(pd.DataFrame(found, index=by_card["row"]))
    # A shop's rate is of the last day's payments whose labels have come.
    totals = timed.groupby("shop")["fraud"].cumsum(), timed.groupby("shop").cumcount() + 1
    so_far = timed.assign(frauds=totals[0], count=totals[1])[["time", "shop", "frauds", "count"]]

    def known(ago):
        asked = timed.assign(time=timed["time"] - pd.Timedelta(ago))[["time", "shop"]]
        asked["time"] = asked["time"].astype(so_far["time"].dtype)
        return pd.merge_asof(asked, so_far, on="time", by="shop")[["frauds", "count"]].fillna(0)

    day = known(DELAY) - known(pd.Timedelta(DELAY) + pd.Timedelta("1D"))
    return exact.assign(shop_rate=day["frauds"] / day["count"])


def served_loss(folder, name, config, table):
    (folder / f"{name}.toml").write_text(config)
    table.to_parquet(data := folder / f"{name}.parquet")
    arguments = "-c", folder / f"{name}.toml", "-o", folder / "model"
    return report("train", data, *arguments)["served_loss"]


def main(folder, broker, events, seed, family):
    def config_of(name):
        return fraud_config(name, broker).replace('"network"', f'"{family}"')

    payments = pa.Table.from_batches(Fraud(seed).events(events)).to_pandas()
    plain = _WINDOWS.sub("", config_of("file"))
    exact = served_loss(folder, "exact", plain, with_exact_windows(payments))
    without = re.sub(r', "(over_usual|card_\w+|shop_rate)"|over_usual = .*\n', "", plain)
    losses = {"exact windows, by pandas": exact}
    losses["no windows"] = served_loss(folder, "payments", without, payments)
    for workers, key in product((1, 4), ((), ("--key", "card"))):
        with Pipeline(f"fraud-{family}-{workers}-{len(key)}", broker, folder) as pipeline:
            pipeline.config_path.write_text(config_of(pipeline.name))
            pipeline.run("produce", folder / "payments.parquet", *key)
            status = pipeline.report("run", "--workers", workers, "--until-end")
        losses[f"{workers} worker(s), {'keyed' if key else 'unkeyed'}"] = status["served_loss"]
    print_header(family, "served log loss, last 50,000", "against exact windows")
    for name, loss in losses.items():
        print_row(name, f"{loss:.4f}", f"{loss / exact - 1:+.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=600_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, LocalBroker(Path(name) / "kafka") as node:
        for family in ("network", "linear"):
            main(Path(name), node.address, options.events, options.seed, family)
