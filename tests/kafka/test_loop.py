import json
from contextlib import closing

import pytest

import streamgrad
from streamgrad.kafka.broker import LocalBroker
from streamgrad.producers.simulators import SIMULATORS
from streamgrad.producers.simulators.players import Players, ServerClient
from testbed.pipeline import Pipeline, report, wait_for
from tests.support.serving import Server


def start_loop(pipeline, simulator):
    text = SIMULATORS[simulator][1](pipeline.name, pipeline.broker, True)
    pipeline.config_path.write_text(f"{text}[sync]\nwarmup_s = 0.5\n")
    pipeline.start("run")
    return Server(pipeline.folder, "-c", pipeline.config_path)


def play_until_good(players, server, examples_a_visit, round_visits, most_visits, share=0.95):
    """Let the model catch up after each round, so that the machine's speed does not matter."""
    while True:
        start = players.visits
        list(players.play(round_visits, None, lambda: False))
        score = players.score(start, players.visits)
        if score["share"] >= share:
            return score
        assert players.visits < most_visits, str(
            [round(b["gain"] / b["oracle"], 2) for b in players.blocks[::3]]
        )
        players.finish()
        wait_for(lambda: server.ask("/healthz")["learned"] == examples_a_visit * players.visits)


def test_prices_come_near_the_oracles_and_again_after_a_shift(pipeline):
    with (
        start_loop(pipeline, "shipping") as server,
        closing(ServerClient(server.address)) as client,
    ):
        players = Players(SIMULATORS["shipping"][0](0, 21_000), client, 0.01, 0)
        play_until_good(players, server, 1, 3000, 21_000, share=0.9)
        list(players.play(21_000 - players.visits, None, lambda: False))
        score = play_until_good(players, server, 1, 3000, 51_000, share=0.9)
    assert players.score(0, 500)["share"] < 0.8
    assert players.score(21_000, 21_500)["share"] < 0.8
    assert score["baseline"] < 0.8 * score["oracle"]


def test_rankings_come_near_the_oracles_and_training_sees_what_serving_saw(pipeline):
    with start_loop(pipeline, "search") as server, closing(ServerClient(server.address)) as client:
        players = Players(SIMULATORS["search"][0](0, None), client, 0.01, 0)
        score = play_until_good(players, server, 10, 1000, 15_000)
        assert score["baseline"] < 0.5 * score["oracle"]
        played = report("simulate", "search", "--server", server.address, "--events", 50)
        assert played["at_end"]["share"] > 0.9

        with streamgrad.follow(pipeline.config_path) as model:
            ranking = model.rank(
                {"query": "é"}, [{"phone": 1, "price": 1.5}, {"phone": 2}], id="me"
            )
            model.rank({}, [{"phone": 3}], id="me", log=False)
            model.outcome("me", position=2)
            version = model.version
            wait_for(lambda: model.state.head.total("learned") == 10 * (players.visits + 50) + 2)
            assert model.version > version
    phones = [{"phone": 1, "price": 1.5}, {"phone": 2}]
    examples = [json.loads(m.value()) for m in pipeline.messages(pipeline.name) if m.key() == b"me"]
    assert examples[0].pop("_prediction") == pytest.approx(ranking.results[0].prediction)
    examples[0].pop("_options", None)
    assert [e.pop("_probability") for e in examples] == [r.probability for r in ranking.results]
    assert examples == [
        {"query": "é", **phones[result.index], "page_position": at + 1, "clicked": at}
        for at, result in enumerate(ranking.results)
    ]


def test_a_server_waits_for_a_model_and_goes_on_without_its_broker(tmp_path):
    request = {"context": {"user": 1}, "min": 10, "max": 50, "explore": 0, "id": "a"}
    with (
        LocalBroker(tmp_path / "kafka") as broker,
        Pipeline("a", broker.address, tmp_path) as pipeline,
    ):
        pipeline.edit("[sync]", "[serve]\nlog = true\n[sync]")
        with Server(tmp_path, "-c", pipeline.config_path) as server:
            assert server.send("/price", request)[0] == server.send("/readyz")[0] == 503
            with pytest.raises(streamgrad.ModelError, match="no model yet"):
                streamgrad.follow(pipeline.config_path, timeout_s=0)
            pipeline.run("simulate", "shipping", "--events", 3000)
            version = pipeline.report("run", "--until-end")["version"]
            wait_for(lambda: server.ask("/healthz")["version"] == version)
            before = server.ask("/price", request)
            broker.stop()
            wait_for(lambda: server.ask("/readyz")["age_s"] > 3)
            assert server.ask("/price", request) == before
