"""Most of a short command's time goes into imports. Two things make them cheaper."""

import gc
import sys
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
    gc.freeze()
    gc.enable()
