"""Runs the worker's tasks: one at a time on the main thread, or many at once on an event loop."""

from __future__ import annotations

import asyncio
import contextvars
import faulthandler
import inspect
import json
import os
import queue
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

from .attempt import Attempt, Context
from .channel import Channel, Message, decode
from .errors import describe, permanent, stack_of
from .module import load_tasks
from .output import Log
from .spawns import watch_spawns


def _in_thread(function: Callable[[], Any]) -> Awaitable[tuple[Any, BaseException | None]]:
    """An executor would cap the tasks that run at once, and its threads would hold up the exit."""
    ended: Future[tuple[Any, BaseException | None]] = Future()

    def run() -> None:
        try:
            ended.set_result((function(), None))
        except BaseException as error:
            # As a value, since asyncio replaces some kinds of exception and refuses others.
            ended.set_result((None, error))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return asyncio.wrap_future(ended)


class Worker:
    def __init__(self, setup: Message) -> None:
        self._pool: str = setup["pool"]
        self._overlaps: bool = setup["overlap"]
        self._channel = Channel(setup["prefix"], setup["maxBytes"])
        self._attempts: dict[int, Attempt] = {}
        self._inbox: queue.SimpleQueue[Attempt | None] = queue.SimpleQueue()
        # Without overlap, the threads that a task starts are its own too, though they inherit no context.
        self._only: Attempt | None = None
        self._own: contextvars.ContextVar[Attempt | None] = contextvars.ContextVar("attempt", default=None)
        # The event loop holds its tasks only weakly.
        self._started: set[asyncio.Task[None]] = set()
        self._log = Log(self._current)
        self._log.take_over_streams()
        watch_spawns(setup["markVariable"], self._current)
        # One loop for all tasks, made before the import, so that they can share the module's clients.
        self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        try:
            self._tasks = load_tasks(setup["module"])
        except Exception as error:
            sys.exit(stack_of(error))

    def run(self) -> None:
        """Returns when the worker hangs up."""
        threading.Thread(target=self._read, name="heartwood", daemon=True).start()
        if self._overlaps:
            asyncio.set_event_loop(self._loop)
            self._loop.call_soon(self._channel.send, "ready")
            self._loop.run_forever()
            return
        self._channel.send("ready")
        while attempt := self._inbox.get():
            self._run_alone(attempt)

    def _current(self) -> Attempt | None:
        attempt = self._own.get() if self._overlaps else self._only
        return None if attempt is None or attempt.is_over else attempt

    def _read(self) -> None:
        try:
            for message in self._channel:
                self._receive(message)
        finally:
            if self._overlaps:
                self._loop.call_soon_threadsafe(self._loop.stop)
            self._inbox.put(None)

    def _receive(self, message: Message) -> None:
        attempt = self._attempts.get(message["number"])
        if message["kind"] == "task":
            attempt = self._attempts[message["number"]] = Attempt(self._channel, message)
            if self._overlaps:
                self._loop.call_soon_threadsafe(self._start, attempt)
            else:
                self._inbox.put(attempt)
        elif attempt and message["kind"] == "saved":
            attempt.answer(message["save"], message.get("error"))
        elif attempt:
            attempt.aborted.set()
            self._loop.call_soon_threadsafe(self._cancel, attempt)

    def _cancel(self, attempt: Attempt) -> None:
        """It runs on the loop, so its answer shows that no task is blocking that."""
        self._channel.send("aborting", number=attempt.number, pids=attempt.pids)
        if attempt.coroutine:
            attempt.coroutine.cancel()

    def _call(self, attempt: Attempt) -> Any:
        task = self._tasks[attempt.message["name"]]
        arguments = (decode(attempt.message.pop("payload")), Context(attempt, self._pool))
        return task.function(*arguments[: task.arity])

    async def _await(self, attempt: Attempt, awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
        attempt.coroutine = asyncio.current_task()
        if attempt.coroutine and attempt.aborted.is_set():
            attempt.coroutine.cancel()
        try:
            return await awaitable, None
        except BaseException as error:
            return None, error

    def _is_known(self, attempt: Attempt) -> bool:
        name = attempt.message["name"]
        if name not in self._tasks:
            self._end(
                attempt, error=permanent(f'the module has no task "{name}"; it has {", ".join(self._tasks)}')
            )
        return name in self._tasks

    def _run_alone(self, attempt: Attempt) -> None:
        """A plain function runs outside the loop, so it may call asyncio.run or set a signal handler."""
        if not self._is_known(attempt):
            return
        self._only = attempt
        pid = os.getpid()
        try:
            value, error = self._call(attempt), None
            if inspect.isawaitable(value):
                asyncio.set_event_loop(self._loop)
                value, error = self._loop.run_until_complete(self._await(attempt, value))
        except BaseException as raised:
            value, error = None, raised
        if os.getpid() != pid:
            # A fork that the task made has returned from it, or called sys.exit.
            raise error or SystemExit
        self._finish(attempt, value, error)

    def _start(self, attempt: Attempt) -> None:
        if self._is_known(attempt):
            task = self._loop.create_task(self._run_among_others(attempt))
            self._started.add(task)
            task.add_done_callback(self._started.discard)

    async def _run_among_others(self, attempt: Attempt) -> None:
        self._own.set(attempt)
        try:
            if inspect.iscoroutinefunction(self._tasks[attempt.message["name"]].function):
                value, error = self._call(attempt), None
            else:
                value, error = await _in_thread(lambda: self._call(attempt))
            if inspect.isawaitable(value):
                value, error = await self._await(attempt, value)
        except BaseException as raised:
            value, error = None, raised
        self._finish(attempt, value, error)

    def _finish(self, attempt: Attempt, value: Any, error: BaseException | None) -> None:
        if error is not None:
            self._end(attempt, error=describe(error))
            return
        try:
            data = self._channel.encode(value)
        except Exception as problem:
            self._end(attempt, error=permanent(f"its result is neither JSON nor bytes: {problem}"))
        else:
            self._end(attempt, value=data)

    def _end(self, attempt: Attempt, **outcome: Message) -> None:
        attempt.end()
        self._log.end_line(attempt)
        del self._attempts[attempt.number]
        self._channel.send("ended", number=attempt.number, pids=attempt.pids, **outcome)


def work(setup: str) -> None:
    if sys.platform == "win32":
        # Ctrl-C goes to the whole family, and it is the worker that decides what becomes of the tasks.
        signal.signal(signal.SIGINT, lambda *_: None)
    # A crash in native code then leaves a traceback.
    faulthandler.enable(2)
    Worker(json.loads(setup)).run()
