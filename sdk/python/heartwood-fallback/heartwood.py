"""Makes `import heartwood` work in a child that has not installed the package.

The supervisor puts this folder at the end of PYTHONPATH, which still comes before site-packages. So this
module looks for an installed copy first, and then replaces itself with that or with the one that we ship.
"""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec


def _find():
    folder, name = os.path.split(os.path.dirname(os.path.abspath(__file__)))
    # By name, since a Heartwood that runs under another has both their folders on its path.
    others = [entry for entry in sys.path if os.path.basename(entry) != name]
    for finder in sys.meta_path:
        if hasattr(finder, "find_spec"):
            spec = finder.find_spec("heartwood", others if finder is PathFinder else None)
            # A mere folder of that name has no origin, and an import hook may lead back to this file.
            if spec and spec.origin and os.path.basename(os.path.dirname(spec.origin)) != name:
                return spec
    return PathFinder.find_spec("heartwood", [folder])


_spec = _find()
sys.modules["heartwood"] = module_from_spec(_spec)
_spec.loader.exec_module(sys.modules["heartwood"])
