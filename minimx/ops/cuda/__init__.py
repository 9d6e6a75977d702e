"""The GPU's kernels. Importing them, and planning with them, needs neither a GPU nor CuPy."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
