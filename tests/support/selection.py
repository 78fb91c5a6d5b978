"""What the tests of selection share."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from streamgrad.cli.main import cli
from streamgrad.codecs.json.encoder import encode_json
from testbed.learning import rows_of

NUMBERS = [f"x{number}" for number in range(30)]
RIDGE = f"""
label.field = "y"
features.linear = {json.dumps(NUMBERS)}
model = {{ loss = "squared", scaling = false, bits = 8 }}
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in this process, on these events, and give its JSON."""
    monkeypatch.chdir(tmp_path)

    def run(command, config, events, *flags):
        (tmp_path / "config.toml").write_text(config)
        (tmp_path / "events.jsonl").write_bytes(b"\n".join(encode_json(events)))
        arguments = [command, "events.jsonl", "-c", "config.toml", "--json", *flags]
        result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return run


def noisy_lines(count, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(len(NUMBERS), count))
    labels = 0.3 * x.sum(axis=0) + random.normal(0, 2, count)
    return rows_of(**dict(zip(NUMBERS, x, strict=True)), y=labels)
