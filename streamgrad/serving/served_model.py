"""The version of the model that servers and `export` use."""

import threading

from streamgrad.model.records import Head
from streamgrad.model.state import ModelState
from streamgrad.protocol.follower import ModelFollower
from streamgrad.protocol.ports import Log


class ServedModel:
    """One thread calls `catch_up` and `poll`. Others use `state` only while they hold `lock`."""

    def __init__(self, log: Log) -> None:
        self.lock = threading.Lock()
        self._follower = ModelFollower(log, lock=self.lock, before_change=self._keep_if_held)
        self._held: ModelState | None = None  # a second model, only while the guard holds

    @property
    def state(self) -> ModelState | None:
        """The latest version; or while the guard holds, the last good one with these windows."""
        latest = self._follower.state
        if not (latest and latest.head.held_reason):
            return latest
        held = self._held
        if held and held.windows is not latest.windows and held.spec.counts_as(latest.spec):
            held.take_windows(latest.windows)  # its own would soon say nothing
        return held

    @property
    def latest_head(self) -> Head | None:
        """Says whether the guard holds, which the head of `state` cannot."""
        return self._follower.state.head if self._follower.state else None

    def catch_up(self) -> None:
        self._follower.catch_up()
        self._settle()

    def poll(self, timeout_s: float) -> bool:
        has_read = self._follower.poll(timeout_s)
        self._settle()
        return has_read

    def _keep_if_held(self, head: Head) -> None:
        """The commit that raises the alarm is not served even while the good version loads."""
        latest = self._follower.state
        if head.held_reason and latest and not latest.head.held_reason:
            self._held = ModelState.from_snapshot(latest.snapshot())

    def _settle(self) -> None:
        while (head := self.latest_head) and head.held_reason:
            held = self._held.head if self._held else None
            if held and (held.model_id, held.version) == (head.model_id, head.good_version):
                return
            if found := self._follower.load_version(head.good_version):
                with self.lock:
                    self._held = found.state
        self._held = None
