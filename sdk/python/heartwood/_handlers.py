"""A program's handlers of commands and events."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

from ._errors import warn
from ._router import Message, frame_of

MAX_ERROR_CHARACTERS = 4000

# Yields what a handler returned when that must be awaited, and is sent its value or thrown its error. So the
# same steps serve a program with an event loop and one without.
Steps = Generator[Any, Any, Any]


@dataclass(frozen=True)
class Event:
    topic: str
    data: dict[str, str]
    # The publisher's path.
    source: str


def call(handler: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Steps:
    result = handler(*args, **kwargs)
    return (yield result) if inspect.isawaitable(result) else result


def refusal_of(command: Message, reason: str, why: str) -> bytes:
    text = f"{command['payload']['command']}: {why}"[:MAX_ERROR_CHARACTERS]
    payload = {"reason": reason, "message": text.encode(errors="replace").decode()}
    return frame_of({"type": "ERROR", "correlation_id": command["message_id"], "payload": payload})


def _matches(pattern: str, topic: str) -> bool:
    return topic.startswith(pattern[:-1]) if pattern.endswith("*") else pattern == topic


class Handlers:
    def __init__(self, reply: Callable[[bytes], None]) -> None:
        self._reply = reply
        self.commands: dict[str, Callable[..., Any]] = {}
        self.events: list[tuple[str, Callable[[Event], Any]]] = []

    def handle(self, message: Message) -> Steps:
        if message["type"] == "COMMAND":
            self._reply((yield from self._answer(message)))
            return
        event = Event(message["payload"]["event_type"], message["payload"]["data"], message["source"])
        for pattern, handler in list(self.events):
            try:
                if _matches(pattern, event.topic):
                    yield from call(handler, event)
            except Exception:
                warn(f'a handler of the event "{event.topic}" failed:\n{traceback.format_exc()}')

    def _answer(self, message: Message) -> Steps:
        """Every command needs an answer: until then the router holds back the next."""
        command = message["payload"]
        handler = self.commands.get(command["command"])
        if handler is None:
            known = ", ".join(self.commands)
            return refusal_of(
                message, "UNKNOWN_COMMAND", f"there is no such command; the commands are {known}"
            )
        try:
            result = yield from call(handler, **command["args"])
            payload = result if command["timeout_seconds"] else None
            return frame_of({"type": "RESPONSE", "correlation_id": message["message_id"], "payload": payload})
        except Exception as error:
            name, source = command["command"], message["source"]
            warn(f'the command "{name}" from {source} failed:\n{traceback.format_exc()}')
            return refusal_of(message, "COMMAND_FAILED", f"{type(error).__name__}: {error}")
