"""Reads what callers pass. A mistake in an argument is raised at once, and names the argument."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from datetime import timedelta

UNITS = {
    "ms|msecs?|milliseconds?": 0.001,
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": 86400,
}
AMOUNT = r"(?:\d+(?:\.\d+)?|\.\d+)"


def duration_in(name: str, duration: str | float | timedelta) -> float:
    """As `seconds_in`, but it also reads text such as "90s" or "1h30m", as the config does."""
    if not isinstance(duration, str):
        return seconds_in(name, duration)
    text = duration.strip().lower()
    if len(text) > 40 or not re.fullmatch(f"{AMOUNT}|(?:{AMOUNT} ?(?:{'|'.join(UNITS)}) ?)+", text):
        raise ValueError(f'{name} must be a duration such as "90s" or "2h", not {duration!r:.200}')
    return sum(
        float(amount) * seconds
        for amount, unit in re.findall(f"({AMOUNT}) ?([a-z]*)", text)
        for spellings, seconds in UNITS.items()
        if re.fullmatch(spellings, unit or "s")
    )


def seconds_in(name: str, duration: float | timedelta) -> float:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(seconds, bool) or not isinstance(seconds, (int, float)):
        raise TypeError(f"{name} must be a number of seconds or a timedelta, not {duration!r}")
    if not 0 <= seconds < math.inf:
        raise ValueError(f"{name} must be finite and not negative, not {duration!r}")
    return float(seconds)


def text_in(name: str, text: str) -> str:
    if not isinstance(text, str) or not text:
        raise TypeError(f"{name} must be a string that is not empty, not {text!r}")
    return text


def fields_in(name: str, fields: Mapping[str, str] | None) -> dict[str, str]:
    for key, value in (fields or {}).items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(f"{name} must map strings to strings, not {key!r} to {value!r}")
    return dict(fields or {})
