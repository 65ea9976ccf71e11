"""What Python does as a script ends, for a cell that no other will follow."""

import atexit
import gc
import threading
from types import ModuleType
from typing import Any


def finish(namespace: dict[str, Any]) -> None:
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    # Dropping the objects closes their files. Finalizers may still need modules and functions.
    for name, value in reversed(list(namespace.items())):
        if not (name.startswith("__") or callable(value) or isinstance(value, ModuleType)):
            del namespace[name]
    value = None
    gc.collect()
