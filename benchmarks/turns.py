"""Let rivals take each batch in turn, each in a process that is stopped outside its turn.

Taking turns lets a busy machine slow all alike. Stopping keeps an engine's work in the background
from being done in its rival's time.
"""

import multiprocessing
import time

import psutil

from stream_cluster import Engine


class Rival:
    """`make(*arguments)` builds, in a process of its own, the object whose methods are timed."""

    def __init__(self, make, *arguments):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._child = context.Process(target=_serve, args=(theirs, make, arguments))
        self._child.start()
        theirs.close()
        self._process = psutil.Process(self._child.pid)
        self._pipe.recv()
        self._process.suspend()

    def seconds(self, method, *arguments):
        """From the start of its turn to the end, so that handing it the arguments counts too."""
        start = time.perf_counter()
        self.ask(method, *arguments)
        return time.perf_counter() - start

    def ask(self, method, *arguments):
        self._process.resume()
        self._pipe.send((method, arguments))
        reply = self._pipe.recv()
        self._process.suspend()
        return reply

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self._child.kill()
        self._child.join()


class Feeder:
    """Gives a consumer stretches of `X`, so that only row numbers pass between processes."""

    def __init__(self, consumer, X, batch):
        self.consumer, self.X, self.batch = consumer, X, batch

    def feed(self, start, stop):
        for row in range(start, stop, self.batch):
            self.consumer.ingest(self.X[row : min(row + self.batch, stop)])

    def finish(self):
        """Wait for the redraw that an engine has left running."""
        if isinstance(self.consumer, Engine):
            self.consumer.internal.settle()

    def apply(self, function, *arguments):
        return function(self.consumer, *arguments)


def totals_in_turns(rivals, rows, turn):
    """Each feeder's seconds for all rows."""
    totals = [0.0] * len(rivals)
    for start in range(0, rows, turn):
        for place, rival in enumerate(rivals):
            totals[place] += rival.seconds("feed", start, min(start + turn, rows))
    return [total + rival.seconds("finish") for total, rival in zip(totals, rivals, strict=True)]


def _serve(pipe, make, arguments):
    served = make(*arguments)
    pipe.send(None)
    while True:
        method, arguments = pipe.recv()
        pipe.send(getattr(served, method)(*arguments))
