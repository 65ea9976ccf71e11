"""What changes when a template's kernel becomes a session's."""

import importlib
import os
import random
import sys
import tempfile
import time


def adopt(env: dict[str, str]) -> None:
    reseed()
    os.environ.update(env)
    if "TZ" in env:
        time.tzset()
    extra_paths = env.get("PYTHONPATH", "").split(":")
    sys.path[1:1] = [path for path in extra_paths if path and path not in sys.path]


def reseed() -> None:
    """Part from the other sessions that were restored from the same template."""
    random.seed()
    vars(tempfile)["_name_sequence"] = None
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


def forget_servers() -> None:
    """Make the next import read the new /mnt/servers."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "servers"]:
        del sys.modules[name]
    importlib.invalidate_caches()
