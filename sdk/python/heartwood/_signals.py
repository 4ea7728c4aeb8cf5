from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable


def catch_stop_signals(stop: Callable[[], bool]) -> None:
    """Calls `stop` at SIGTERM and SIGINT. Raises SystemExit unless that says the program will notice.

    A signal that the program already handles or ignores is left to it.
    """
    if threading.current_thread() is not threading.main_thread():
        return
    pid = os.getpid()
    signalled = False

    def on_signal(number: int, _frame: object) -> None:
        nonlocal signalled
        if os.getpid() != pid:
            # A fork has inherited this handler, and multiprocessing counts on SIGTERM to end its workers.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        elif not signalled:
            signalled = True
            if not stop():
                raise SystemExit(128 + number)
        # A second Ctrl-C ends it at once. A second SIGTERM does not: a wrapper may pass on its own.
        elif number == signal.SIGINT:
            raise KeyboardInterrupt

    for number in (signal.SIGTERM, signal.SIGINT):
        if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
            signal.signal(number, on_signal)
