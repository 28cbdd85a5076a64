"""Reads untrusted or large input in another process.

Readers hold the GIL for seconds, and some are C libraries that a damaged file can crash. Nor does a file's
size tell how much memory it will take, so the process is watched, and the caller's claim grows with it.
"""

import atexit
import os
import pickle
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait
from subprocess import PIPE
from typing import IO, Any, TypeVar

import psutil

from rbm_engine.errors import InvalidInputError, LimitError
from rbm_engine.files.limits import MEBIBYTE
from service.errors import BusyError
from service.limits import Limits, usable_cores
from service.memory import MAX_WAITING, borrowed, reserve

Result = TypeVar("Result")

POLL_SECONDS = 0.01
IDLE_BYTES = 192 * MEBIBYTE
"""About what a reader takes with its libraries loaded. PROCESS_BYTES allows for one, which may stay."""
MARGIN = 1.25
"""A reader grows between one look and the next."""

_idle: list[psutil.Popen] = []
_queue: list[object] = []


def in_subprocess(read: Callable[[], Result], limits: Limits, expected_bytes: float = 0) -> Result:
    """`read()`, which must be picklable. It waits for memory, so call it on a thread."""
    with _turn() as own_bytes, borrowed(own_bytes + expected_bytes) as keep:
        reader = _take_or_start()
        try:
            _send(read, reader.stdin)
            _watch(reader, IDLE_BYTES + expected_bytes, limits.max_read_seconds)
            reserve(size := int.from_bytes(reader.stdout.read(8)))
            outcome = pickle.load(reader.stdout)
            keep(size)
            _keep_or_stop(reader)
        except BaseException as error:
            _stop(reader)
            if isinstance(error, BrokenPipeError | EOFError | pickle.UnpicklingError | psutil.NoSuchProcess):
                raise InvalidInputError(
                    "The file could not be read: it is damaged, or too large for this machine's memory."
                ) from error
            raise
    if isinstance(outcome, Exception):
        raise outcome
    return outcome  # type: ignore[no-any-return]


@contextmanager
def _turn() -> Iterator[int]:
    """One reader runs on each core. Gives what to charge for the process itself."""
    _queue.append(ticket := object())
    try:
        if len(_queue) > usable_cores() + MAX_WAITING:
            raise BusyError("Too many files are being read. Try again shortly.")
        while (place := _queue.index(ticket)) >= usable_cores():
            reserve(0)
            time.sleep(POLL_SECONDS)
        yield IDLE_BYTES if place else 0
    finally:
        _queue.remove(ticket)


def _watch(reader: psutil.Popen, allowed: float, seconds: int) -> None:
    # Time is counted in polls, so that waiting for memory does not count as reading.
    for _ in range(int(seconds / POLL_SECONDS)):
        if wait([reader.stdout.fileno()], POLL_SECONDS):
            return
        reserve(0)
        if (more := MARGIN * (reader.memory_info().rss - IDLE_BYTES) + IDLE_BYTES - allowed) > 0:
            reader.suspend()
            reserve(more)
            reader.resume()
            allowed += more
    raise LimitError(f"The file was still being read after {seconds} s (RBM_MAX_READ_SECONDS).")


def _take_or_start() -> psutil.Popen:
    with suppress(IndexError):
        if (reader := _idle.pop()).poll() is None:
            return reader
        _stop(reader)
    # It leaves when its input closes. In a process group of its own, it is spared the terminal's Ctrl-C.
    return psutil.Popen([sys.executable, "-P", "-m", __name__], stdin=PIPE, stdout=PIPE, process_group=0)


def _keep_or_stop(reader: psutil.Popen) -> None:
    if _idle or reader.memory_info().rss > IDLE_BYTES:
        _stop(reader)
    else:
        _idle.append(reader)


def _stop(reader: psutil.Popen) -> None:
    with suppress(BrokenPipeError), reader, suppress(psutil.NoSuchProcess):
        reader.kill()


@atexit.register
def _stop_idle() -> None:
    while _idle:
        _stop(_idle.pop())


def _send(value: object, pipe: IO[bytes]) -> None:
    pickle.dump(value, pipe, protocol=5)  # which copies no array
    pipe.flush()


def _answer(read: Callable[[], Any], replies: IO[bytes]) -> None:
    try:
        outcome = read()
    except MemoryError:
        sys.exit(1)
    except Exception as error:
        error.add_note(traceback.format_exc())
        outcome = error
    arrays: list[pickle.PickleBuffer] = []
    size = len(pickle.dumps(outcome, 5, buffer_callback=arrays.append))
    replies.write((size + sum(array.raw().nbytes for array in arrays)).to_bytes(8))
    _send(outcome, replies)


if __name__ == "__main__":
    # Whatever a library prints goes to the log, and not among the replies.
    with os.fdopen(os.dup(1), "wb") as replies, suppress(EOFError):
        os.dup2(2, 1)
        while True:
            _answer(pickle.load(sys.stdin.buffer), replies)
