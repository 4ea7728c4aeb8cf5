"""Begins each line that a task prints with the task's id."""

from __future__ import annotations

import atexit
import io
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from .attempt import Attempt

# A line with no end yet is held back only up to this size.
MAX_OPEN_LINE_BYTES = 16 * 1024


class Log:
    """Writes whole lines to stderr, so that tasks that print at once do not mix theirs."""

    def __init__(self, current: Callable[[], Attempt | None]) -> None:
        self._current = current
        self._reset()
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._reset)
        atexit.register(self.end_line, None)

    def _reset(self) -> None:
        # A signal handler or a finalizer may print in the middle of a print.
        self._lock = threading.RLock()
        self._open_lines: dict[Attempt | None, bytes] = {}

    def take_over_streams(self) -> None:
        sys.stdout, sys.stderr = (
            io.TextIOWrapper(_Stream(self, fd), "utf-8", "backslashreplace", "\n", write_through=True)
            for fd in (1, 2)
        )

    def write(self, data: bytes) -> None:
        attempt = self._current()
        with self._lock:
            *lines, rest = (self._open_lines.pop(attempt, b"") + data).split(b"\n")
            if len(rest) > MAX_OPEN_LINE_BYTES:
                lines.append(rest)
            elif rest:
                self._open_lines[attempt] = rest
            self._emit(attempt, lines)

    def end_line(self, attempt: Attempt | None) -> None:
        with self._lock:
            if attempt in self._open_lines:
                self._emit(attempt, [self._open_lines.pop(attempt)])

    def _emit(self, attempt: Attempt | None, lines: list[bytes]) -> None:
        prefix = attempt.message["logPrefix"].encode() if attempt else b""
        unwritten = memoryview(b"".join(prefix + line + b"\n" for line in lines))
        try:
            while unwritten:
                unwritten = unwritten[os.write(2, unwritten) :]
        except OSError:
            # Output that has nowhere to go is no reason to fail a task.
            pass


class _Stream(io.RawIOBase):
    def __init__(self, log: Log, fd: int) -> None:
        self._log = log
        self._fd = fd
        self.name = "<stdout>" if fd == 1 else "<stderr>"

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._fd

    def write(self, data: Any) -> int:
        chunk = bytes(data)
        self._log.write(chunk)
        return len(chunk)
