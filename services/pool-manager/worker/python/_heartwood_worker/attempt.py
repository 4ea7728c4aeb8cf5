"""One attempt at a task. Its public side is the task's context, which `heartwood.Context` documents."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import subprocess
import threading
import time
from collections.abc import Awaitable, Generator
from concurrent.futures import Future
from typing import Any

from .channel import Channel, Message, decode

# A task that reports in a tight loop must not flood the worker.
PROGRESS_INTERVAL_SECONDS = 0.05
MAX_AMOUNT = 1e12


class _Done:
    """Can be awaited, and gives no warning if it is not."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


class Attempt:
    def __init__(self, channel: Channel, message: Message) -> None:
        self.channel = channel
        self.message = message
        self.number: int = message["number"]
        self.is_over = False
        self.aborted = threading.Event()
        # Set once it runs on the event loop.
        self.coroutine: asyncio.Future[Any] | None = None
        # None until it has started a subprocess.
        self.children: list[subprocess.Popen[Any]] | None = None
        self._lock = threading.Lock()
        self._save_numbers = itertools.count()
        self._saves: dict[int, Future[None]] = {}
        self._progress: Message | None = None
        self._quiet_until = 0.0

    @property
    def pids(self) -> list[int] | None:
        return (
            None if self.children is None else [each.pid for each in self.children if each.returncode is None]
        )

    def report(self, fraction: float, message: str) -> None:
        with self._lock:
            is_scheduled = self._progress is not None
            # NaN is not JSON, and becomes 0 here.
            self._progress = {"fraction": min(max(0.0, float(fraction)), 1.0), "message": str(message)[:1000]}
        if is_scheduled:
            return
        wait = self._quiet_until - time.monotonic()
        if wait <= 0:
            self._send_progress()
        else:
            timer = threading.Timer(wait, self._send_progress)
            timer.daemon = True
            timer.start()

    def _send_progress(self) -> None:
        with self._lock:
            progress, self._progress = self._progress, None
            self._quiet_until = time.monotonic() + PROGRESS_INTERVAL_SECONDS
        if progress and not self.is_over:
            self.channel.send("progress", number=self.number, **progress)

    def save(self, value: Any) -> Future[None]:
        return self._store("save", "the checkpoint", value=self.channel.encode(value))

    def spend(self, meter: str, amount: float, id: str | None) -> Future[None]:
        if (
            not isinstance(meter, str)
            or isinstance(amount, (bool, str, bytes))
            or not isinstance(id, (str, type(None)))
        ):
            raise TypeError("spend takes a meter's name, a number and an id as text")
        if not 0 <= float(amount) <= MAX_AMOUNT:
            raise ValueError(f"an amount must be a number from 0 to 1e12, not {amount!r}")
        return self._store("spend", "the report", meter=meter, amount=float(amount), id=id)

    def _store(self, kind: str, what: str, **fields: Any) -> Future[None]:
        stored: Future[None] = Future()
        stored.set_running_or_notify_cancel()
        with self._lock:
            if self.is_over:
                raise RuntimeError(f"{what} was not saved: its attempt has ended")
            save = next(self._save_numbers)
            self._saves[save] = stored
        self.channel.send(kind, number=self.number, save=save, **fields)
        return stored

    def answer(self, save: int, error: str | None) -> None:
        with contextlib.suppress(KeyError):
            stored = self._saves.pop(save)
            if error is None:
                stored.set_result(None)
            else:
                stored.set_exception(RuntimeError(error))

    def end(self) -> None:
        with self._lock:
            self.is_over = True
        for save in list(self._saves):
            self.answer(save, "the checkpoint may not have been saved: its attempt has ended")


class Context:
    def __init__(self, attempt: Attempt, pool: str) -> None:
        message = attempt.message
        self._attempt = attempt
        self.id: str = message["taskId"]
        self.name: str = message["name"]
        self.pool = pool
        self.group: str | None = message.get("group")
        self.attempt: int = message["attempt"]
        self.saved: Any = decode(message["saved"]) if "saved" in message else None

    @property
    def cancelled(self) -> bool:
        return self._attempt.aborted.is_set()

    def wait_cancelled(self, timeout: float | None = None) -> bool:
        return self._attempt.aborted.wait(timeout)

    def progress(self, fraction: float, message: str = "") -> None:
        self._attempt.report(fraction, message)

    def save(self, value: Any) -> Awaitable[None]:
        self._attempt.save(value).result()
        return _Done()

    async def save_async(self, value: Any) -> None:
        await asyncio.wrap_future(self._attempt.save(value))

    def spend(self, meter: str, amount: float, *, id: str | None = None) -> Awaitable[None]:
        self._attempt.spend(meter, amount, id).result()
        return _Done()

    async def spend_async(self, meter: str, amount: float, *, id: str | None = None) -> None:
        await asyncio.wrap_future(self._attempt.spend(meter, amount, id))
