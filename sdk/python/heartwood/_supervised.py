from __future__ import annotations

import asyncio
import atexit
import contextlib
import math
import os
import queue
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, Literal, TypeVar, overload

from ._arguments import duration_in, fields_in, seconds_in, text_in
from ._errors import HeartwoodError, not_supervised, warn
from ._handlers import Event, Handlers, Steps, call, refusal_of
from ._heartbeats import Heartbeats
from ._router import Message, Router, control
from ._signals import catch_stop_signals
from ._steps import run, run_async
from ._tasks import SUPERVISOR, Tasks

# Neither starting nor stopping waits longer than this for a gateway that does not answer.
FLUSH_SECONDS = 2
ANSWER_SECONDS = 30
CHECK_SECONDS = 3600
# A signal does not interrupt a wait on Windows, or one that another thread took.
LONGEST_WAIT_SECONDS = 0.25
MAX_WAITING_MESSAGES = 1000

Health = Literal["healthy", "degraded", "critical"]
Function = TypeVar("Function", bound=Callable[..., Any])
EventHandler = TypeVar("EventHandler", bound=Callable[[Event], Any])


class _BeatingTasks(Tasks):
    """To wait for a task is not to hang, so the thread that beats goes on beating."""

    def __init__(self, heartbeats: Heartbeats) -> None:
        super().__init__()
        self._heartbeats = heartbeats

    def _before_request(self) -> float:
        return (
            self._heartbeats.send_if_due() if self._heartbeats.thread == threading.get_ident() else math.inf
        )


class Supervised:
    """A program's handle on its own supervision. Get it from `supervised()`.

    Heartbeats are sent, and handlers are run, only from within the program's own calls.
    """

    def __init__(self) -> None:
        # Its path in the tree. None outside Heartwood, as are `run` and `replica`.
        self.path = os.environ.get("HEARTWOOD_PATH")
        self.run = int(os.environ.get("HEARTWOOD_RUN") or 0) or None
        self.replica = int(os.environ.get("HEARTWOOD_REPLICA") or 0) or None
        self._pid = os.getpid()
        self._state: Literal["running", "stopping", "closed"] = "running"
        self._notices_stop = False
        self._is_receiving = False
        self._is_dropping = False
        self._hooks: list[Callable[[], Any]] = []
        # A signal handler may put into this kind of queue. None only ends a wait.
        self._inbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._wake_loop: Callable[[], object] | None = None
        self._handlers = Handlers(self._reply)
        socket, token = os.environ.get("HEARTWOOD_SOCKET"), os.environ.get("HEARTWOOD_TOKEN")
        self._router = Router(socket, token, self._take) if socket and token else None
        self._heartbeats = Heartbeats(self._router)
        self.tasks: Tasks = _BeatingTasks(self._heartbeats)

    def __enter__(self) -> Supervised:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def stopping(self) -> bool:
        """Whether it has been asked to stop. A program that has read this chooses when it exits."""
        self._notices_stop = True
        return self._state != "running"

    def stop(self) -> None:
        """Sets `stopping`, which ends `sleep` and `serve`."""
        if self._state == "running":
            self._state = "stopping"
            self._post(None)

    def ready(self) -> bool:
        """Sends a heartbeat once the handlers added so far are in place. Returns whether it arrived."""
        self._receive_commands()
        self._heartbeats.send()
        return self._flush()

    def beat(
        self,
        *,
        health: Health | None = None,
        active_tasks: int | None = None,
        completed_tasks: int | None = None,
        error_count: int | None = None,
        status: Mapping[str, str] | None = None,
        metrics: Mapping[str, float] | None = None,
    ) -> None:
        """Sends a heartbeat, and ends a `busy` spell. A field keeps its value until it is given again."""
        self._heartbeats.report(
            {
                "health": health,
                "active_tasks": active_tasks,
                "completed_tasks": completed_tasks,
                "error_count": error_count,
                "status": status,
                "metrics": metrics,
            }
        )
        self._heartbeats.send()

    def busy(self, seconds: float | timedelta) -> bool:
        """Allows this much silence, or until the next `beat`. Returns whether that arrived."""
        self._heartbeats.send(seconds_in("busy's argument", seconds))
        return self._flush()

    def spend(self, meter: str, amount: float, *, id: str | None = None) -> None:
        """Counts an amount toward the spending limits that cover this program.

        It returns once the report is on disk. Reports with the same `id` count once. Outside Heartwood it
        does nothing.
        """
        self.tasks._report_spend(meter, amount, id)

    def sleep(self, seconds: float | timedelta) -> None:
        """Beats and runs handlers for this long, or until it is stopping. With 0 it handles what waits."""
        self._serve_until(time.monotonic() + seconds_in("sleep's argument", seconds))

    def rest(self, duration: str | float | timedelta) -> None:
        """Asks to be stopped, and started again after this long: seconds, a timedelta, or text such as "2h".

        It returns once that is stored. The program may then exit, or wait for its stop signal.
        """
        seconds = duration_in("rest's argument", duration)
        self._ask("resting", "RestSelf", {"duration": f"{seconds:.3f}s"})

    def restart(self, note: str = "") -> None:
        """Asks to be restarted. The next run finds the note in the file that HEARTWOOD_LAST_RUN names.

        It returns as `rest` does, and raises HeartwoodError with the reason CHECK_FAILED if `hooks.check`
        refuses.
        """
        if not isinstance(note, str):
            raise TypeError(f"a note must be a string, not {note!r:.200}")
        # The call takes as long as the check hook does, and no heartbeat is sent meanwhile.
        with self._heartbeats.busy_for(CHECK_SECONDS):
            self._ask("restarting", "RestartSelf", {"note": note}, CHECK_SECONDS)

    def serve(self) -> None:
        """Beats and runs handlers until it is asked to stop, and then closes."""
        self._notices_stop = True
        with self:
            self._serve_until(math.inf)

    async def serve_async(self) -> None:
        """As `serve`, on the running event loop. It beats for as long as that loop is not blocked."""
        self._notices_stop = True
        loop, woken = asyncio.get_running_loop(), asyncio.Event()
        self._wake_loop = lambda: loop.call_soon_threadsafe(woken.set)
        self._receive_commands()

        async def beat() -> None:
            while True:
                await asyncio.sleep(min(self._heartbeats.send_if_due(), LONGEST_WAIT_SECONDS))

        beating = loop.create_task(beat())
        try:
            while self._state == "running":
                woken.clear()
                if self._inbox.empty():
                    await woken.wait()
                else:
                    await run_async(self._handle(self._inbox.get_nowait()))
                    await asyncio.sleep(0)
        finally:
            self._wake_loop = None
            beating.cancel()
            await run_async(self._close())

    def close(self) -> None:
        """Answers the commands that it has taken, and runs the shutdown hooks. Python's exit calls it too.

        If a hook fails, the rest still run, and then it raises HeartwoodError.
        """
        run(self._close())

    def on_shutdown(self, hook: Function) -> Function:
        """Has `close` call the hook. Hooks run one at a time, last added first. It can be a decorator."""
        self._hooks.append(hook)
        return hook

    @overload
    def command(self, name: str, /) -> Callable[[Function], Function]: ...

    @overload
    def command(self, handler: Function, /) -> Function: ...

    def command(self, given: str | Callable[..., Any], /) -> Any:
        """Decorates the handler of a command, which has the function's name unless it is given one.

        The handler gets the command's arguments by keyword, and returns the reply.
        """
        name = text_in("a command's name", given if isinstance(given, str) else given.__name__)

        def add(handler: Function) -> Function:
            if name in self._handlers.commands:
                raise ValueError(f'"{name}" already has a handler')
            self._handlers.commands[name] = handler
            return handler

        return add if isinstance(given, str) else add(given)

    def on_event(self, topic: str) -> Callable[[EventHandler], EventHandler]:
        """Decorates a handler of a topic, or of all that begin alike with "prefix*"."""
        if "*" in text_in("topic", topic)[:-1]:
            raise ValueError('"*" can only end a topic')

        def add(handler: EventHandler) -> EventHandler:
            self._handlers.events.append((topic, handler))
            if self._router:
                self._router.keep(f"subscribe {topic}", control("subscribe", topic=topic))
            return handler

        return add

    def send(self, target: str, command: str, args: Mapping[str, str] | None = None) -> None:
        """Returns once the command is in the target's mailbox."""
        self._command(target, command, args, 0)

    def request(
        self,
        target: str,
        command: str,
        args: Mapping[str, str] | None = None,
        *,
        timeout: float | timedelta = ANSWER_SECONDS,
    ) -> Any:
        """The target's reply. The timeout is rounded up to whole seconds."""
        return self._command(target, command, args, max(math.ceil(seconds_in("timeout", timeout)), 1))

    def publish(self, topic: str, data: Mapping[str, str] | None = None) -> int:
        """Returns the number of subscribers that were given the event: outside Heartwood, 0."""
        payload = {"event_type": text_in("topic", topic), "data": fields_in("data", data)}
        if not self._router:
            return 0
        return int(self._router.ask({"type": "EVENT", "payload": payload}, ANSWER_SECONDS)["subscribers"])

    def _command(self, target: str, command: str, args: Mapping[str, str] | None, timeout: int) -> Any:
        payload = {
            "command": text_in("command", command),
            "args": fields_in("args", args),
            "timeout_seconds": timeout,
        }
        message = {"type": "COMMAND", "target": text_in("target", target), "payload": payload}
        if not self._router:
            raise not_supervised("sending a command")
        # The router's own word on a timeout says more than ours would.
        return self._router.ask(message, timeout + FLUSH_SECONDS if timeout else ANSWER_SECONDS)

    def _ask(self, what: str, method: str, request: object, seconds: float = ANSWER_SECONDS) -> None:
        if not self._router:
            raise not_supervised(what)
        Tasks()._call(f"{SUPERVISOR}/{method}", lambda _: request, answer_seconds=seconds)

    def _on_signal(self) -> bool:
        self.stop()
        return self._notices_stop or self._state == "closed"

    def _flush(self) -> bool:
        return self._router is not None and self._router.flush(FLUSH_SECONDS)

    def _reply(self, frame: bytes) -> None:
        if self._router:
            self._router.tell(frame)

    def _receive_commands(self) -> None:
        """Not at the first handler, or a command that waits for the second would be refused as unknown."""
        if self._router and self._handlers.commands and not self._is_receiving and self._state == "running":
            self._is_receiving = True
            self._router.keep("receive", control("receive", window="1"))

    def _take(self, message: Message) -> None:
        was_dropping, self._is_dropping = self._is_dropping, self._inbox.qsize() >= MAX_WAITING_MESSAGES
        if not self._is_dropping or (
            message["type"] == "COMMAND" and not message["payload"]["timeout_seconds"]
        ):
            # A one-way command holds the window until it is answered, so they cannot pile up.
            self._post(message)
        elif message["type"] == "COMMAND":
            self._reply(refusal_of(message, "COMMAND_FAILED", "too many messages are waiting to be handled"))
        elif not was_dropping:
            warn(f"events are being dropped, because {MAX_WAITING_MESSAGES} are waiting to be handled")

    def _post(self, message: Message | None) -> None:
        self._inbox.put(message)
        wake = self._wake_loop
        if wake:
            # The loop may have closed since.
            with contextlib.suppress(RuntimeError):
                wake()

    def _handle(self, message: Message | None) -> Steps:
        if message:
            yield from self._handlers.handle(message)

    def _serve_until(self, deadline: float) -> None:
        self._receive_commands()
        # What was waiting is handled however short the time is, but a stream of events cannot prolong it.
        waiting = self._inbox.qsize()
        while self._state == "running":
            until_beat = self._heartbeats.send_if_due()
            left = deadline - time.monotonic()
            if left <= 0 and waiting <= 0:
                return
            waiting -= 1
            try:
                message = self._inbox.get(timeout=max(min(left, until_beat, LONGEST_WAIT_SECONDS), 0))
            except queue.Empty:
                continue
            run(self._handle(message))

    def _close(self) -> Steps:
        if self._state == "closed" or os.getpid() != self._pid:
            return
        self._state = "closed"
        if self._router and self._is_receiving:
            # Later commands then wait in the mailbox for the next run.
            self._router.keep("receive", control("receive", window="0"))
            self._flush()
            while not self._inbox.empty():
                message = self._inbox.get_nowait()
                if message and message["type"] == "COMMAND":
                    yield from self._handle(message)
            self._flush()
        failures = 0
        while self._hooks:
            try:
                yield from call(self._hooks.pop())
            except Exception:
                failures += 1
                warn(f"a shutdown hook failed:\n{traceback.format_exc()}")
        if failures:
            raise HeartwoodError(f"{failures} of the shutdown hooks failed", "HOOK_FAILED")


def supervised() -> Supervised:
    """Joins a program to its supervisor. Call it once, in the main thread.

    Outside Heartwood the program runs all the same, with heartbeats off.
    """
    child = Supervised()
    catch_stop_signals(child._on_signal)
    atexit.register(child.close)
    return child
