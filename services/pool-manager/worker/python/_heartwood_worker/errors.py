"""Describes an exception. What its status and headers mean is for try-later.ts to say."""

from __future__ import annotations

import math
import os
import traceback
from datetime import timedelta
from typing import Any

from .channel import Message

# Both are a little over what the worker keeps, or under it where the end matters most.
MAX_MESSAGE_CHARACTERS = 5000
MAX_STACK_CHARACTERS = 16_000
MAX_CAUSES = 5
DELAY_HEADERS = ("retry-after", "retry-after-ms")


def _attribute(owner: object, name: str) -> Any:
    try:
        return getattr(owner, name)
    except Exception:
        return None


def _seconds(value: object) -> float | None:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not math.isfinite(value):
        return None
    return max(value, 0)


def _delay_headers(owner: object) -> dict[str, str]:
    try:
        items = _attribute(owner, "headers").items()
        return {name.lower(): str(value)[:100] for name, value in items if name.lower() in DELAY_HEADERS}
    except Exception:
        return {}


def _hints(error: object, depth: int = 1) -> Message:
    """The SDKs have `status_code`, urllib and aiohttp have `status`, and httpx and requests a `response`."""
    response = _attribute(error, "response")
    statuses = [_attribute(owner, name) for owner in (error, response) for name in ("status_code", "status")]
    # asyncio's TaskGroup raises a group, whose first member is the error that ended it.
    members = _attribute(error, "exceptions")
    cause = members[0] if isinstance(members, tuple) and members else _attribute(error, "__cause__")
    return {
        "retryAfter": _seconds(_attribute(error, "retry_after")),
        "status": next((int(status) for status in statuses if isinstance(status, int)), None),
        "headers": _delay_headers(error) or _delay_headers(response),
        "cause": _hints(cause, depth + 1) if cause is not None and depth < MAX_CAUSES else None,
    }


def stack_of(error: BaseException) -> str:
    """The traceback, from the first frame that is the user's."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(
        (os.path.dirname(__file__), "<frozen importlib")
    ):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    half = MAX_STACK_CHARACTERS // 2
    return text if len(text) <= MAX_STACK_CHARACTERS else f"{text[:half]}\n…\n{text[-half:]}"


def describe(error: BaseException) -> Message:
    try:
        text = str(error)
    except Exception:
        text = ""
    name = type(error).__name__
    is_ours = type(error).__module__.partition(".")[0] == "heartwood"
    return {
        "message": ((text if is_ours else text and f"{name}: {text}") or name)[:MAX_MESSAGE_CHARACTERS],
        "stack": stack_of(error),
        "permanent": _attribute(error, "permanent") is True,
        "hints": _hints(error),
    }


def permanent(message: str) -> Message:
    return {"message": message[:MAX_MESSAGE_CHARACTERS], "stack": "", "permanent": True, "hints": {}}
