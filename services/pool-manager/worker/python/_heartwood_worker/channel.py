"""The pipes to the worker. protocol.ts describes the messages."""

from __future__ import annotations

import base64
import json
import os
import threading
from collections.abc import Iterator
from typing import Any

Message = dict[str, Any]


def decode(data: Message) -> Any:
    return base64.b64decode(data["raw"]) if "raw" in data else json.loads(data["json"])


class Channel:
    """Takes over stdin and stdout, so that no task or subprocess can read or print on them."""

    def __init__(self, prefix: str, max_bytes: int) -> None:
        self._prefix = prefix.encode()
        self._max_bytes = max_bytes
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.fdopen(os.dup(1), "wb")
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    def __iter__(self) -> Iterator[Message]:
        """Ends when the worker hangs up."""
        return (json.loads(line) for line in self._input if line.endswith(b"\n"))

    def send(self, kind: str, **fields: Any) -> None:
        if os.getpid() != self._pid:
            raise RuntimeError("a task's context cannot be used in a fork")
        line = self._prefix + json.dumps({"kind": kind, **fields}).encode() + b"\n"
        try:
            with self._lock:
                self._output.write(line)
                self._output.flush()
        except OSError:
            # With the worker gone, nothing that is done here could be recorded.
            os._exit(1)

    def encode(self, value: Any) -> Message:
        """Bytes stay bytes, and all else becomes JSON or raises. What is too large becomes its size."""
        if isinstance(value, (bytes, bytearray, memoryview)):
            data = bytes(value)
            return (
                {"size": len(data)}
                if len(data) > self._max_bytes
                else {"raw": base64.b64encode(data).decode()}
            )
        text = json.dumps(value, allow_nan=False, ensure_ascii=False, separators=(",", ":"))
        # Half of a surrogate pair becomes the escape that JSON has for it.
        data = text.encode(errors="backslashreplace")
        return {"size": len(data)} if len(data) > self._max_bytes else {"json": data.decode()}
