"""Marks the subprocesses that a task starts, so that the worker can end them with its attempt."""

from __future__ import annotations

import functools
import os
import subprocess
from collections.abc import Callable
from typing import Any

from .attempt import Attempt

# Where Popen takes `env`, if it is given by position.
ENV_POSITION = 10


def watch_spawns(variable: str, current: Callable[[], Attempt | None]) -> None:
    """`subprocess.run`, `os.popen` and asyncio all go through Popen. Its audit event has no pid to tell."""
    original = subprocess.Popen.__init__
    original_system = os.system
    own_mark = os.environ[variable]

    @functools.wraps(original)
    def start(self: subprocess.Popen[Any], *args: Any, **kwargs: Any) -> None:
        attempt = current()
        if len(args) <= ENV_POSITION:
            env = kwargs.get("env")
            mark = own_mark if attempt is None else attempt.message["mark"]
            kwargs["env"] = {**(os.environ if env is None else env), variable: mark}
        original(self, *args, **kwargs)
        if attempt is not None:
            attempt.children = [*(each for each in attempt.children or [] if each.returncode is None), self]

    @functools.wraps(original_system)
    def system(command: Any) -> int:
        attempt = current()
        if attempt is None:
            return original_system(command)
        if os.name == "nt":
            # A prefix would change how cmd.exe reads quotes, so this starts it as the C library does.
            shell = os.environ.get("COMSPEC", "cmd.exe")
            code = subprocess.call(f'"{shell}" /c {os.fsdecode(command)}', close_fds=False)
            return code - 2**32 if code >= 2**31 else code
        attempt.children = attempt.children or []
        return original_system(f"export {variable}={attempt.message['mark']}; {os.fsdecode(command)}")

    subprocess.Popen.__init__ = start  # type: ignore[method-assign]
    os.system = system
