"""The connection to the gateway's local socket. A thread of its own keeps it open, and runs no user code."""

from __future__ import annotations

import asyncio
import atexit
import itertools
import json
import os
import struct
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from ._errors import HeartwoodError, warn

ROUTER = "system/gateway"
MAX_FRAME_BYTES = 1024 * 1024
RECONNECT_SECONDS = 0.1
# A gateway that is away for longer than this is worth a line in the log.
QUIET_SECONDS = 10
# A loop may beat as often as it likes. This is how often that reaches the socket.
BEAT_GAP_SECONDS = 0.05
LENGTH = struct.Struct("<I")

Message = dict[str, Any]


def control(command: str, **args: str) -> Message:
    return {"type": "COMMAND", "target": ROUTER, "payload": {"command": command, "args": args}}


def frame_of(message: Message) -> bytes:
    """Raises if the message is not JSON, or is so large that the router would hang up."""
    body = json.dumps(message, allow_nan=False, ensure_ascii=False).encode()
    if len(body) > MAX_FRAME_BYTES:
        raise HeartwoodError(
            f"a message of {len(body)} bytes is over the limit of {MAX_FRAME_BYTES}", "TOO_LARGE"
        )
    return LENGTH.pack(len(body)) + body


async def _connect(path: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    if sys.platform == "win32":
        # A plain handle of a named pipe cannot be written while another thread reads it.
        loop: Any = asyncio.get_running_loop()
        reader = asyncio.StreamReader()
        transport, protocol = await loop.create_pipe_connection(
            lambda: asyncio.StreamReaderProtocol(reader), path
        )
        return reader, asyncio.StreamWriter(transport, protocol, reader, loop)
    else:
        return await asyncio.open_unix_connection(path)


class Router:
    """Any thread may call the public methods. `deliver` gets each command and event, on this one's thread."""

    def __init__(self, path: str, token: str, deliver: Callable[[Message], None]) -> None:
        self._path = path
        self._token = token
        self._deliver = deliver
        self._ids = itertools.count(1)
        self._writer: asyncio.StreamWriter | None = None
        # What each new connection is told first: the window, and the subscriptions.
        self._standing: dict[str, bytes] = {}
        self._answers: dict[str, asyncio.Future[Any]] = {}
        # The latest heartbeat and the end of its busy spell, until the router has confirmed it.
        self._beat: tuple[Message, float] | None = None
        self._last_busy: tuple[Message, float] | None = None
        self._beating: asyncio.Task[None] | None = None
        if sys.platform == "win32":
            self._loop: asyncio.AbstractEventLoop = asyncio.ProactorEventLoop()
        else:
            self._loop = asyncio.SelectorEventLoop()
        self._connection = self._loop.create_task(self._keep_open())
        threading.Thread(target=self._loop.run_forever, name="heartwood", daemon=True).start()
        atexit.register(self._at_exit, os.getpid())

    def tell(self, frame: bytes) -> None:
        """For a reply, which means nothing to another connection than the one that brought its command."""
        self._loop.call_soon_threadsafe(self._write, frame)

    def keep(self, name: str, message: Message) -> None:
        """Sends the message now and on each new connection, until another is kept under its name."""
        frame = frame_of(message)

        def store() -> None:
            self._standing[name] = frame
            self._write(frame)

        self._loop.call_soon_threadsafe(store)

    def ask(self, message: Message, timeout: float) -> Any:
        """The answer's payload. The message waits for a connection, and is sent at most once."""
        return asyncio.run_coroutine_threadsafe(self._ask(message, timeout), self._loop).result()

    def beat(self, fields: Message, busy_until: float) -> None:
        """Returns at once. Only the latest heartbeat waits for a gateway that is away."""
        self._loop.call_soon_threadsafe(self._queue_beat, (fields, busy_until))

    def flush(self, timeout: float) -> bool:
        """Whether the router took, in time, all that was sent before."""
        return asyncio.run_coroutine_threadsafe(self._flush(timeout), self._loop).result()

    def _at_exit(self, pid: int) -> None:
        """Python would complain of the tasks that were still pending. A fork has no thread to end them."""
        if os.getpid() == pid:
            asyncio.run_coroutine_threadsafe(self._hang_up(), self._loop).result()

    async def _hang_up(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        if others:
            await asyncio.wait(others, timeout=1)
        if self._writer:
            self._writer.close()
            self._writer = None

    def _write(self, frame: bytes) -> None:
        if self._writer:
            self._writer.write(frame)

    async def _ask(self, message: Message, timeout: float) -> Any:
        id = str(next(self._ids))
        frame = frame_of({**message, "message_id": id})

        async def exchange() -> Any:
            while not self._writer:
                await asyncio.sleep(RECONNECT_SECONDS / 4)
            self._answers[id] = self._loop.create_future()
            self._write(frame)
            return await self._answers[id]

        try:
            return await asyncio.wait_for(exchange(), timeout)
        except asyncio.TimeoutError:
            raise HeartwoodError(f"the gateway did not answer within {timeout:g} s", "UNREACHABLE") from None
        finally:
            self._answers.pop(id, None)

    async def _flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        if self._beating:
            await asyncio.wait([self._beating], timeout=timeout)
        try:
            await self._ask(control("ping"), max(deadline - time.monotonic(), 0))
        except HeartwoodError:
            return False
        return True

    def _queue_beat(self, beat: tuple[Message, float]) -> None:
        self._beat = beat
        self._last_busy = beat if beat[1] > time.monotonic() else None
        self._beating = self._beating or self._loop.create_task(self._send_beats())

    async def _send_beats(self) -> None:
        while self._beat:
            while not self._writer:
                await asyncio.sleep(RECONNECT_SECONDS / 4)
            beat = self._beat
            payload = {**beat[0], "busy_seconds": max(beat[1] - time.monotonic(), 0)}
            try:
                await self._ask({"type": "HEARTBEAT", "payload": payload}, QUIET_SECONDS)
            except (HeartwoodError, ValueError) as error:
                if getattr(error, "reason", "") == "UNREACHABLE":
                    continue
                warn(f"a heartbeat was refused: {error}")
            if self._beat is beat:
                self._beat = None
            await asyncio.sleep(BEAT_GAP_SECONDS)
        self._beating = None

    async def _keep_open(self) -> None:
        warn_at = time.monotonic() + QUIET_SECONDS
        while True:
            try:
                reader, writer = await _connect(self._path)
            except OSError as error:
                if time.monotonic() > warn_at:
                    warn(f"the gateway's socket cannot be reached, and is still being tried: {error}")
                    warn_at = float("inf")
            else:
                await self._converse(reader, writer)
                warn_at = time.monotonic() + QUIET_SECONDS
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._write(frame_of({"token": self._token}) + b"".join(self._standing.values()))
        # A new gateway has not heard that the program is busy, and a busy program cannot say so again.
        if self._last_busy and self._last_busy[1] > time.monotonic():
            self._queue_beat(self._last_busy)
        try:
            while True:
                (length,) = LENGTH.unpack(await reader.readexactly(LENGTH.size))
                self._receive(json.loads(await reader.readexactly(length)))
        except (OSError, EOFError, ValueError):
            self._writer = None
            writer.close()
        for answer in self._answers.values():
            if not answer.done():
                answer.set_exception(HeartwoodError("the gateway hung up before it answered", "UNREACHABLE"))

    def _receive(self, message: Message) -> None:
        kind, payload = message["type"], message["payload"]
        answer = self._answers.get(message["correlation_id"])
        if kind in ("COMMAND", "EVENT"):
            self._deliver(message)
        elif answer is None or answer.done():
            if kind == "ERROR" and not message["correlation_id"]:
                warn(f"the router says: {payload['message']}")
        elif kind == "ERROR":
            answer.set_exception(HeartwoodError(payload["message"], payload["reason"]))
        else:
            answer.set_result(payload)
