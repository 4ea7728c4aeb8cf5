"""The two ways to run `Steps`."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from typing import Any

from ._handlers import Steps


async def _await(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


def run(steps: Steps) -> None:
    """Gives each awaitable an event loop of its own."""
    try:
        awaitable = next(steps)
        while True:
            try:
                value = asyncio.run(_await(awaitable))
            except Exception as error:
                awaitable = steps.throw(error)
            else:
                awaitable = steps.send(value)
    except StopIteration:
        pass


async def run_async(steps: Steps) -> None:
    try:
        awaitable = next(steps)
        while True:
            try:
                value = await awaitable
            except Exception as error:
                awaitable = steps.throw(error)
            else:
                awaitable = steps.send(value)
    except StopIteration:
        pass
