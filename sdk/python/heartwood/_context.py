from __future__ import annotations

from collections.abc import Awaitable
from typing import Any, Protocol


class Context(Protocol):
    """The second argument of a pool's task."""

    @property
    def id(self) -> str:
        """The same in every attempt, which makes it a good idempotency key."""

    @property
    def name(self) -> str: ...

    @property
    def pool(self) -> str: ...

    @property
    def group(self) -> str | None: ...

    @property
    def attempt(self) -> int:
        """From 1. An attempt that cost nothing is repeated with the same number."""

    @property
    def saved(self) -> Any:
        """What an earlier attempt last saved, or None."""

    @property
    def cancelled(self) -> bool:
        """Whether the attempt has timed out or been cancelled."""

    def wait_cancelled(self, timeout: float | None = None) -> bool:
        """Sleeps until then, or for `timeout` seconds, and returns `cancelled`."""

    def progress(self, fraction: float, message: str = "") -> None:
        """Reports how far the task has come, from 0 to 1."""

    def save(self, value: Any) -> Awaitable[None]:
        """Returns once the checkpoint is on disk, whether or not its result is awaited.

        It raises RuntimeError if the checkpoint is refused, as when the attempt no longer counts.
        """

    async def save_async(self, value: Any) -> None:
        """As `save`, but the event loop runs other tasks meanwhile."""

    def spend(self, meter: str, amount: float, *, id: str | None = None) -> Awaitable[None]:
        """Counts an amount toward the pool's spending limits. Reports with the same `id` count once.

        It returns once the report is on disk, whether or not its result is awaited.
        """

    async def spend_async(self, meter: str, amount: float, *, id: str | None = None) -> None:
        """As `spend`, but the event loop runs other tasks meanwhile."""
