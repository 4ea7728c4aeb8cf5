"""Runs a module's tasks for a pool's worker. `process.ts` starts it, with its setup as JSON."""

import sys

# multiprocessing imports this file again in the processes that it starts.
if __name__ == "__main__":
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit("Python tasks need Python 3.9 or later, and this is " + sys.version.split()[0])
    import os

    # PYTHONSAFEPATH leaves this folder off the path.
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path.insert(0, here)
    from _heartwood_worker.worker import work

    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    work(sys.argv.pop())
