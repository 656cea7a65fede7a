"""A place to run the Kafka client's work: this process, or a child with a GIL of its own.

The client is pure Python, and the engine needs the GIL between any two kernels, so threads would
only take turns. A child ends when its pipe closes, so it never outlives a killed service. The pipes
join only these two processes: nothing that comes from Kafka is unpickled.
"""

import gc
import itertools
import logging
import logging.handlers
import os
import pickle
import signal
import struct
import subprocess
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, ParamSpec, cast

from stream_cluster.connectors.kafka.clients import T, in_background

P = ParamSpec("P")

_HEADER = struct.Struct("<BQQ")  # A frame's kind, its call's number, and its length.
_CALL, _RESULT, _ERROR, _NOTICE, _LOG = range(5)
_STDERR = 2
_PIPE_BYTES = 1 << 20  # Each refill of a pipe costs its reader the GIL.

_log = logging.getLogger(__name__)


class HelperLostError(Exception):
    """The child ended, and what it held with it."""


@dataclass(frozen=True, slots=True)
class Notice:
    """As an argument of a call, a way to tell the caller that it is getting on."""

    tell: Callable[[], None] | None

    def __call__(self, _: object = None) -> None:
        if self.tell is not None:
            self.tell()

    def __reduce__(self) -> tuple[Any, ...]:
        return Notice, (None,)


class Helper:
    """Runs everything in this process. Calls may come from several threads."""

    def keep(self, make: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
        """An object that stays with the helper. Use it only as an argument of its calls."""
        return make(*arguments, **named)

    def call(self, function: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
        return function(*arguments, **named)

    def start(
        self, function: Callable[P, T], *arguments: P.args, **named: P.kwargs
    ) -> Callable[[], T]:
        """Begin a call, and return a function that waits for its result."""
        return in_background(lambda: function(*arguments, **named)).result

    def revive(self) -> None:
        """Make it ready for new objects, if it was lost."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class _Kept:
    number: int  # Of the call that made it.


class ChildHelper(Helper):
    def __init__(self, module: str) -> None:
        """The child imports `module` at once, so that its first call need not wait."""
        self._module, self._numbers = module, itertools.count()
        self._lock, self._released = threading.Lock(), deque[int]()
        self._spawn()

    def keep(self, make: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
        kept = _Kept(next(self._numbers))
        weakref.finalize(kept, self._released.append, kept.number)
        self._request(kept.number, make, arguments, named, keep=True)()
        return cast(T, kept)

    def call(self, function: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
        return self.start(function, *arguments, **named)()

    def start(
        self, function: Callable[P, T], *arguments: P.args, **named: P.kwargs
    ) -> Callable[[], T]:
        return self._request(next(self._numbers), function, arguments, named, keep=False)

    def revive(self) -> None:
        if self._calls is None or self._child.poll() is not None:
            self.close()
            self._spawn()

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        self._listener.join()
        with suppress(OSError):
            cast(IO[bytes], self._child.stdin).close()

    def _spawn(self) -> None:
        # Replies have a pipe of their own, as anything may print, even before `serve` begins.
        ours, theirs = os.pipe()
        program = f"import {self._module}, {__name__} as helper; helper.serve({theirs})"
        try:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-c", program],
                stdin=subprocess.PIPE,
                stdout=_STDERR,
                pass_fds=[theirs],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                start_new_session=True,  # A Ctrl-C must leave it to finish the last batch.
            )
        except BaseException:
            os.close(ours)
            raise
        finally:
            os.close(theirs)
        self._calls: dict[int, tuple[Future[tuple[int, bytes]], Notice]] | None = {}
        self._listener = threading.Thread(
            target=self._listen, args=[ours], name="helper", daemon=True
        )
        self._listener.start()

    def _request(
        self, number: int, function: Any, arguments: Any, named: Any, *, keep: bool
    ) -> Callable[[], Any]:
        reply: Future[tuple[int, bytes]] = Future()
        notice = next((each for each in arguments if isinstance(each, Notice)), Notice(None))
        with self._lock:
            if self._calls is None:
                raise HelperLostError("a helper process has ended")
            released = [self._released.popleft() for _ in range(len(self._released))]
            request = pickle.dumps((function, arguments, named, keep, released), -1)
            self._calls[number] = reply, notice
            with suppress(OSError):  # The listener learns of it too.
                _write(cast(IO[bytes], self._child.stdin), _CALL, number, request)

        def result() -> Any:
            kind, content = reply.result()
            if kind == _ERROR:
                raise pickle.loads(content)
            return pickle.loads(content)

        return result

    def _listen(self, descriptor: int) -> None:
        calls = self._calls
        assert calls is not None
        try:
            with os.fdopen(descriptor, "rb") as pipe:
                while frame := _read(pipe):
                    kind, number, content = frame
                    if kind == _LOG:
                        _relay(pickle.loads(content))
                    elif kind != _NOTICE:
                        calls.pop(number)[0].set_result((kind, content))
                    elif number in calls:
                        calls[number][1]()
        except Exception as error:
            _log.error("Cannot follow a helper process: %r", error)
        finally:
            self._child.kill()  # Unheard, it must not go on sending.
            with self._lock:
                self._calls = None
            for reply, _ in calls.values():
                reply.set_exception(HelperLostError("a helper process has ended"))


def _relay(record: logging.LogRecord) -> None:
    if (logger := logging.getLogger(record.name)).isEnabledFor(record.levelno):
        logger.handle(record)


class _Child(logging.handlers.QueueHandler):
    """Answers each call on a thread of its own, so that one that hangs can be abandoned."""

    def __init__(self, replies: IO[bytes]) -> None:
        logging.Handler.__init__(self)
        self._replies, self._writing = replies, threading.Lock()
        self._kept: dict[int, Any] = {}

    def enqueue(self, record: logging.LogRecord) -> None:
        self._send(_LOG, 0, pickle.dumps(record))

    def answer(self, number: int, request: bytes) -> None:
        def resolved(argument: Any) -> Any:
            if isinstance(argument, Notice):
                return Notice(lambda: self._send(_NOTICE, number, b""))
            return self._kept[argument.number] if isinstance(argument, _Kept) else argument

        try:
            function, arguments, named, keep, released = pickle.loads(request)
            for each in released:
                self._kept.pop(each, None)
            result = function(*map(resolved, arguments), **named)
            if keep:
                self._kept[number], result = result, None
            self._send(_RESULT, number, pickle.dumps(result, -1))
        except Exception as error:
            self._send(_ERROR, number, _pickled_error(error))

    def _send(self, kind: int, number: int, content: bytes) -> None:
        with self._writing, suppress(OSError):
            _write(self._replies, kind, number, content)


def serve(descriptor: int) -> None:
    """The child's main function."""
    for number in (signal.SIGINT, signal.SIGTERM):  # A supervisor may signal every process.
        signal.signal(number, signal.SIG_IGN)
    gc.set_threshold(30_000)
    requests, replies = sys.stdin.buffer, os.fdopen(descriptor, "wb")
    os.set_inheritable(descriptor, False)  # Else a child of ours could hide our end.
    with suppress(ImportError, AttributeError, OSError):  # Only Linux can.
        import fcntl

        for pipe in (requests, replies):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    child = _Child(replies)
    logging.basicConfig(handlers=[child], format="%(message)s")
    logging.captureWarnings(True)
    logging.getLogger("stream_cluster").setLevel(logging.DEBUG)
    while frame := _read(requests):
        threading.Thread(target=child.answer, args=frame[1:], daemon=True).start()
    os._exit(0)  # The client's threads would go on sending.


def _pickled_error(error: Exception) -> bytes:
    """Callers tell errors apart by class, so one that cannot be rebuilt goes as its parent."""
    for kind in type(error).__mro__:
        with suppress(Exception):
            content = pickle.dumps(error if kind is type(error) else kind(str(error)))
            pickle.loads(content)
            return content
    raise AssertionError


def _write(pipe: IO[bytes], kind: int, number: int, content: bytes) -> None:
    pipe.write(_HEADER.pack(kind, number, len(content)))
    pipe.write(content)
    pipe.flush()


def _read(pipe: IO[bytes]) -> tuple[int, int, bytes] | None:
    """None once the other process has ended."""
    if len(header := pipe.read(_HEADER.size)) < _HEADER.size:
        return None
    kind, number, length = _HEADER.unpack(header)
    return (kind, number, content) if len(content := pipe.read(length)) == length else None
