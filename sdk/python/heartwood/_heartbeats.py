from __future__ import annotations

import contextlib
import json
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ._errors import warn
from ._router import Router

# Keeps a heartbeat within the 16 KB of it that the collector keeps.
MAX_MAP_BYTES = 4096

Rule = tuple[str, Callable[[Any], bool]]


def _count(bits: int) -> Rule:
    return (
        f"a whole number from 0 to {2**bits - 1}",
        lambda value: type(value) is int and 0 <= value < 2**bits,
    )


def _map_of(what: str, is_item: Callable[[Any], bool]) -> Rule:
    return (
        f"a mapping of strings to {what}, of at most {MAX_MAP_BYTES} bytes",
        lambda value: (
            isinstance(value, Mapping)
            and all(isinstance(key, str) and is_item(item) for key, item in value.items())
            and len(json.dumps(dict(value))) <= MAX_MAP_BYTES
        ),
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool) and math.isfinite(value)


RULES: dict[str, Rule] = {
    "health": (
        '"healthy", "degraded" or "critical"',
        lambda value: value in ("healthy", "degraded", "critical"),
    ),
    "active_tasks": _count(32),
    "completed_tasks": _count(53),
    "error_count": _count(53),
    "status": _map_of("strings", lambda item: isinstance(item, str)),
    "metrics": _map_of("numbers", _is_number),
}


class Heartbeats:
    """Has no timer: a beat is sent only when the program's own code passes by, so a hang is silent."""

    def __init__(self, router: Router | None) -> None:
        self._interval = float(os.environ.get("HEARTWOOD_HEARTBEAT_INTERVAL") or math.inf)
        self._router = router if self._interval < math.inf else None
        self._started_at = time.monotonic()
        self._due_at = -math.inf
        self._busy_until = 0.0
        self._said: dict[str, Any] = {"health": "healthy"}
        # The thread that beat last.
        self.thread: int | None = None

    def report(self, fields: Mapping[str, Any]) -> None:
        """A bad figure is reported and left out, since it is no reason to crash or to fall silent."""
        for name, value in fields.items():
            if value is None:
                continue
            expected, is_valid = RULES[name]
            if is_valid(value):
                kept = dict(value) if isinstance(value, Mapping) else value
                self._said = {**self._said, "custom_metrics" if name == "metrics" else name: kept}
            else:
                warn(f"a heartbeat field was left out: {name} must be {expected}, not {value!r:.200}")

    def send(self, busy_seconds: float = 0) -> None:
        """Begins a busy spell, or ends one."""
        self._busy_until = time.monotonic() + busy_seconds
        self._send()

    @contextlib.contextmanager
    def busy_for(self, seconds: float) -> Iterator[None]:
        """A busy spell for one call of ours, after which any spell of the program's own goes on."""
        until = self._busy_until
        self.send(seconds)
        try:
            yield
        finally:
            self.send(max(until - time.monotonic(), 0))

    def send_if_due(self) -> float:
        """Leaves a busy spell running. Returns the seconds until the next beat is due."""
        if time.monotonic() >= self._due_at:
            self._send()
        return max(self._due_at - time.monotonic(), 0)

    def _send(self) -> None:
        now = time.monotonic()
        self._due_at = now + self._interval
        self.thread = threading.get_ident()
        if self._router:
            own = {
                "process_name": os.path.basename(sys.argv[0]),
                "timestamp": int(time.time() * 1000),
                "uptime_seconds": int(now - self._started_at),
                "thread_count": threading.active_count(),
            }
            self._router.beat({**own, **self._said}, self._busy_until)
