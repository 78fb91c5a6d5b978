"""Keeps a model current from a thread: by its topic, or by watching its file."""

import logging
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from streamgrad.config import Config
from streamgrad.errors import StreamgradError, Unavailable
from streamgrad.model.file import load_state
from streamgrad.model.origins import require_config
from streamgrad.model.state import ModelState
from streamgrad.serving.answering import Versions
from streamgrad.serving.served_model import ServedModel

if TYPE_CHECKING:
    from streamgrad.kafka.decisions import DecisionLog

log = logging.getLogger(__name__)

_POLL_S = 0.2
_CHECK_EVERY_S = 1.0
_CLOSE_WAIT_S = 2.0


class Fixed:
    def __init__(self, state: ModelState) -> None:
        self.lock = threading.Lock()
        self.state = state


class Follower:
    """Whatever goes wrong, the last good version stays, and `problem` says why it is not newer."""

    versions: Versions

    def __init__(self) -> None:
        self.decision_log: DecisionLog | None = None
        self.problem: str | None = None
        self.held: str | None = None  # why the guard keeps an older version served
        self._checked_s = time.monotonic()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="streamgrad-follow", daemon=True)

    @property
    def age_s(self) -> float:
        """How long ago the model was last known to be the newest."""
        return time.monotonic() - self._checked_s

    def close(self) -> None:
        self._closing.set()
        if self.decision_log:
            self.decision_log.close()
        self._thread.join(_CLOSE_WAIT_S)

    def _step(self) -> None:
        raise NotImplementedError

    def _release(self) -> None:
        pass

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                self._step()
            except Exception as fault:  # a server must outlive it
                if str(fault) != self.problem:
                    is_foreseen = isinstance(fault, StreamgradError | Unavailable)
                    log.warning(
                        "The model is not kept current: %s", fault, exc_info=not is_foreseen
                    )
                self.problem = str(fault)
                self._closing.wait(_POLL_S)
        self._release()

    def _confirm(self, as_of_s: float) -> None:
        if self.problem:
            log.info("The model is current again")
        self._checked_s, self.problem = as_of_s, None


class FileFollower(Follower):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._stamp = self._read_stamp()
        self.versions = self._fixed = Fixed(load_state(path))
        self._is_good = True
        self._thread.start()

    def _read_stamp(self) -> tuple[int, ...] | None:
        with suppress(OSError):
            found = os.stat(self._path)
            return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
        return None

    def _step(self) -> None:
        self._closing.wait(_POLL_S)
        now_s, stamp = time.monotonic(), self._read_stamp()
        if stamp != self._stamp:
            self._stamp, self._is_good = stamp, False
            state = load_state(self._path)
            with self._fixed.lock:
                self._fixed.state, self._is_good = state, True
            log.info("Loaded version %d from %s", state.head.version, self._path)
        if self._is_good:
            self._confirm(now_s)


class TopicFollower(Follower):
    def __init__(self, config: Config) -> None:
        from streamgrad.kafka.cluster import Cluster
        from streamgrad.kafka.decisions import DecisionLog
        from streamgrad.kafka.logs import KafkaLog
        from streamgrad.kafka.loop import ensure_loop_topics, settle_loop

        super().__init__()
        self._cluster = Cluster(config.kafka_properties())
        self._topic = config.names.model_topic
        self._model_log = KafkaLog(self._cluster, self._topic, config.names.readers_group)
        self.versions = self._served = ServedModel(self._model_log)
        self._has_topic = False
        try:
            self._catch_up()
            if state := self._served.state:
                require_config(config, state)
            if config.join is not None if config.serve.log is None else config.serve.log:
                config, _ = settle_loop(self._cluster, config)
                ensure_loop_topics(self._cluster, config)
                self.decision_log = DecisionLog(self._cluster.producer, config)
                threading.Thread(target=self._poll_log, name="streamgrad-log", daemon=True).start()
        except BaseException:
            self._release()
            raise
        self._thread.start()

    def _catch_up(self) -> None:
        now_s = time.monotonic()
        self._has_topic = self._has_topic or bool(self._cluster.describe([self._topic]))
        if self._has_topic:
            self._served.catch_up()
            self.held = head.held_reason if (head := self._served.latest_head) else None
        self._confirm(now_s)

    def _poll_log(self) -> None:
        """On a thread of its own, since following waits long for a broker that is down."""
        while self.decision_log and not self._closing.wait(_POLL_S / 2):
            self.decision_log.poll()

    def _step(self) -> None:
        if not self._has_topic:
            self._closing.wait(_POLL_S)
        # A quiet topic and a dead broker look alike to a consumer, so ask where the topic ends.
        if self.age_s >= _CHECK_EVERY_S or not self._has_topic:
            self._catch_up()
        else:
            self._served.poll(_POLL_S)

    def _release(self) -> None:
        self._model_log.close()
