"""Replicas as real processes, and input that keeps coming while they fail."""

import itertools
import re
import threading
import time
import uuid
from pathlib import Path

import confluent_kafka

from tests.service.harness import Process, get


class Replica:
    """Every start has the same flags and state folder."""

    def __init__(self, pipeline, folder, *flags, state_dir=True):
        self.state, self._folder = Path(folder) / f"state-{uuid.uuid4().hex[:8]}", folder
        own = ("--state-dir", self.state) if state_dir else ()
        self._arguments = pipeline.flags("--metrics-port", 0, *own, *flags)
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()

    def start(self):
        self.process = Process(self._arguments, self._folder, TMPDIR=str(self._folder))

    def restart(self):
        self.process.kill()
        self.start()

    def get(self, path):
        """The status and text; 0 if it does not answer."""
        try:
            port = re.search(r"health on [\d.]+:(\d+)", self.process.log)
            return get(int(port[1]), path) if port else (0, "")
        except OSError:
            return 0, ""

    def metric(self, name):
        found = re.search(rf"^stream_cluster_{name} (\S+)", self.get("/metrics")[1], re.MULTILINE)
        return float(found[1]) if found else None

    def is_ready(self):
        return self.get("/readyz")[0] == 200


def active(replicas):
    time.sleep(0.1)  # Callers poll, and every question costs the replicas.
    return next((replica for replica in replicas if replica.metric("active")), None)


class Feeder:
    """Sends `chunk` of the (key, value, headers) `messages` every so many `seconds`."""

    def __init__(self, pipeline, messages, *, chunk, seconds):
        self._topic, self._messages = pipeline.input, messages
        config = {"bootstrap.servers": pipeline.broker.address, "log_level": 0}
        self._producer = confluent_kafka.Producer(config | {"enable.idempotence": True})
        self._done, self._sent, self._errors = threading.Event(), {}, []
        self._thread = threading.Thread(target=self._feed, args=(chunk, seconds), daemon=True)
        self._thread.start()

    def finish(self):
        """Each message's headers, by its partition and offset."""
        self._done.set()
        self._thread.join()
        assert self._producer.flush(120) == 0 and not self._errors, self._errors
        return self._sent

    def _feed(self, chunk, seconds):
        while not self._done.wait(seconds):
            for key, value, headers in itertools.islice(self._messages, chunk):

                def delivered(error, message, headers=headers):
                    if error is not None:
                        self._errors.append(error)
                    self._sent[message.partition(), message.offset()] = headers

                self._producer.produce(
                    self._topic, value, key, headers=headers, on_delivery=delivered
                )
            self._producer.poll(0)
