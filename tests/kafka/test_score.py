import json

import streamgrad
from testbed.scored_topic import ScoredTopic


def test_each_event_is_scored_once_through_kills(pipeline):
    with ScoredTopic(f"{pipeline.name}-a", pipeline.broker, pipeline.folder) as topic:
        topic.writer.send([b"not json", None, b'{"other": 1}'])
        topic.score_through_kills(120_000, kills=3)
        found = topic.check_scored()[77]
        [asked] = [m for m in topic.messages(topic.source) if m.key() == b"%d" % found["id"]]
        assert (found["partition"], found["offset"]) == (asked.partition(), asked.offset())
        assert len(topic.messages(f"{topic.name}.rejects")) == topic.report("rejects")["total"] == 2


def test_avro_events_get_the_predictions_of_the_live_version(pipeline):
    pipeline.run("simulate", "shipping", "--events", 3000)
    command = "score", "--from", pipeline.name, "--to", f"{pipeline.name}-out", "--until-end"
    assert "no model yet" in pipeline.run(*command, fails=True)
    version = pipeline.report("run", "--until-end")["version"]
    with streamgrad.follow(pipeline.config_path) as model:
        kept = [f"--keep={name}" for name in model.fields]
        assert pipeline.report(*command, *kept)["scored"] == 3000
        found = [json.loads(message.value()) for message in pipeline.messages(command[4])]
        assert [record["prediction"] for record in found] == model.predict(found).tolist()
    assert {record["version"] for record in found} == {version}
    assert pipeline.report(*command)["scored"] == 0
    assert "reads" in pipeline.run("score", "--from", "x", "--to", pipeline.name, fails=True)
