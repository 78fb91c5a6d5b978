"""The version of the model that servers and `export` use."""

import threading

from streamgrad.model.state import ModelState
from streamgrad.protocol.follower import ModelFollower
from streamgrad.protocol.ports import Log


class ServedModel:
    """One thread calls `catch_up` and `poll`. Others use `state` only while they hold `lock`."""

    def __init__(self, log: Log) -> None:
        self.lock = threading.Lock()
        self._follower = ModelFollower(log, lock=self.lock)

    @property
    def state(self) -> ModelState | None:
        return self._follower.state

    def catch_up(self) -> None:
        self._follower.catch_up()

    def poll(self, timeout_s: float) -> bool:
        return self._follower.poll(timeout_s)
