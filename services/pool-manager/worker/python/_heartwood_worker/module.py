"""Imports the user's module, and finds its tasks."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any


@dataclass(frozen=True)
class Task:
    function: Callable[..., Any]
    # As in JavaScript, it may leave out the context, or the payload too.
    arity: int


def _import(file: Path) -> ModuleType:
    """Under the name that its neighbours know it by, so that relative imports and pickling work."""
    names = [] if file.stem == "__init__" else [file.stem]
    root = file.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        names.insert(0, root.name)
        root = root.parent
    sys.path.insert(0, str(root))
    if root != file.parent and file.stem.isidentifier() and names[0] not in sys.modules:
        return importlib.import_module(".".join(names))
    # A file called queue.py must not replace the module that this process is using.
    name = f"_tasks_{file.stem}" if file.stem in sys.modules else file.stem
    loader = importlib.machinery.SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _is_defined_in(module: ModuleType, value: Any) -> bool:
    try:
        return (
            callable(value)
            and inspect.isfunction(inspect.unwrap(value))
            and value.__module__ == module.__name__
        )
    except Exception:
        # A lazy proxy may raise at any attribute.
        return False


def _arity_of(function: Callable[..., Any]) -> int:
    for arity in (2, 1, 0):
        try:
            inspect.signature(function).bind(*[None] * arity)
        except (TypeError, ValueError):
            continue
        return arity
    return 2


def load_tasks(path: str) -> dict[str, Task]:
    if not Path(path).is_file():
        sys.exit(f"the module {path} does not exist")
    module = _import(Path(path))
    if hasattr(module, "__all__"):
        listed = {name: getattr(module, name) for name in module.__all__}
        found = {
            name: value for name, value in listed.items() if callable(value) and not inspect.isclass(value)
        }
    else:
        public = [(name, value) for name, value in vars(module).items() if not name.startswith("_")]
        found = {name: value for name, value in public if _is_defined_in(module, value)}
    if not found:
        sys.exit(f"{path} defines no public function and lists none in __all__, so it has no task to run")
    return {name: Task(function, _arity_of(function)) for name, function in found.items()}
