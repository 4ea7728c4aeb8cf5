"""Heartbeats, readiness, shutdown, commands and tasks for a Python program that Heartwood supervises."""

from ._context import Context
from ._errors import HeartwoodError, Permanent, RetryAfter, TaskFailed
from ._handlers import Event
from ._supervised import Supervised, supervised
from ._tasks import Tasks

__all__ = [
    "Context",
    "Event",
    "HeartwoodError",
    "Permanent",
    "RetryAfter",
    "Supervised",
    "TaskFailed",
    "Tasks",
    "supervised",
]
