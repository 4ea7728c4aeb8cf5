from __future__ import annotations

import contextlib
import sys
from datetime import timedelta
from typing import Any

from ._arguments import seconds_in


class HeartwoodError(Exception):
    """Heartwood refused a call, or did not answer. Match on `reason`, such as "NO_SUCH_POOL"."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class TaskFailed(HeartwoodError):
    """A task is dead, or was cancelled. `stack` is its last attempt's, and `task` is the API's Task."""

    def __init__(self, task: dict[str, Any]) -> None:
        error = task.get("error", {})
        if task["state"] == "TASK_STATE_CANCELLED":
            super().__init__(f"task {task['id']} was cancelled", "TASK_CANCELLED")
        else:
            super().__init__(f"task {task['id']} is dead: {error.get('message', '')}", "TASK_DEAD")
        self.task = task
        self.stack: str = error.get("stack", "")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.task,)


# The worker knows these two by their attributes, since a task may use another copy of this package.


class RetryAfter(Exception):
    """Raise it in a task to have it tried later, at no cost. With 0, the pool chooses when."""

    def __init__(self, seconds: float | timedelta = 0, message: str = "") -> None:
        self.retry_after = seconds_in("RetryAfter's delay", seconds)
        self._message = message or f"asked to be tried again after {self.retry_after:g} s"
        super().__init__(self.retry_after, message)

    def __str__(self) -> str:
        return self._message


class Permanent(Exception):
    """Raise it in a task that another attempt could not help. The task is dead at once."""

    permanent = True


def not_supervised(what: str) -> HeartwoodError:
    return HeartwoodError(f"{what} needs Heartwood, which did not start this program", "NOT_SUPERVISED")


def warn(message: str) -> None:
    """For what goes wrong in the background, where there is no caller to raise it to."""
    with contextlib.suppress(OSError, ValueError):
        print(f"heartwood: {message}", file=sys.stderr)
