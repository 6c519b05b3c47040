"""Most of a short command's time goes into imports. Two things make them cheaper.

The garbage collector pauses, and two modules are replaced by stand-ins until they are used.
`importlib.util.LazyLoader` cannot do that: an `import` statement alone sets it off.
tests/operations/test_libraries.py fails when the stand-ins stop working or stop saving time.
"""

import gc
import sys
import threading
from importlib import import_module
from types import ModuleType
from typing import Any

# Great Expectations imports these at once, for expectations and charts that few people use.
_SELDOM_USED = ("altair", "scipy.stats")


class _Deferred(ModuleType):
    """Stands in for a module, and imports it when something in it is first asked for."""

    __file__ = None  # or else code that looks through all modules would set off the import

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def imports_begin() -> None:
    gc.disable()  # imports make no garbage worth the time it takes to look for it
    for name in _SELDOM_USED:
        sys.modules.setdefault(name, _Deferred(name))


def imports_done() -> None:
    from tqdm import tqdm

    # Great Expectations makes progress bars, whose default lock is a semaphore of the system. A
    # process that skips the interpreter's exit would leak it, and Python would warn of that.
    tqdm.set_lock(threading.RLock())
    gc.freeze()
    gc.enable()
