"""Learning that goes on from call to call."""

from streamgrad.config import Config
from streamgrad.events.stream import EventStream
from streamgrad.features.computed.table import empty_table
from streamgrad.features.stages import Stages
from streamgrad.model.file import load_state
from streamgrad.model.state import ModelState
from streamgrad.training.online.rounds import Rounds


class Continual:
    def __init__(self, config: Config, workers: int, seed: ModelState | None) -> None:
        if seed is None and config.model.start_from:
            seed = load_state(config.model.start_from)
        self.config = config
        self._rounds = rounds = Rounds(config, workers, seed, on_rejects=self._log_rejects)
        self.model = rounds.model
        spec = self.model.spec
        windows = seed.windows if seed and seed.spec.counts_as(spec) else empty_table(spec)
        self.model.take_windows(windows)
        self._request, self._stages = spec.request(), Stages(spec, True, windows=windows)

    def learn(self, stream: EventStream) -> None:
        """`model` then has these events."""
        for events in stream.read(self._request):
            self._rounds.learn(events._replace(cells=self._stages.apply(events.cells)))
        self._rounds.finish()

    def _log_rejects(self, _: object) -> None:
        self._rounds.rejects.log_new()
