"""What pivot knows about each system. No other package names a provider's kinds.

A module here that defines `PROVIDER` is a provider; nothing else needs to list it.
"""

import importlib
import pkgutil
from collections.abc import Iterable

from pivot.providers.model import Provider
from pivot.providers.rules import Rules


def load_rules(extra: Iterable[Provider] = ()) -> Rules:
    modules = (
        importlib.import_module(f"{__name__}.{found.name}")
        for found in pkgutil.iter_modules(__path__)
    )
    built_in = [module.PROVIDER for module in modules if hasattr(module, "PROVIDER")]
    return Rules([*built_in, *extra])
