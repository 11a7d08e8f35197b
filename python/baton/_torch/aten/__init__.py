"""The rows of the table of ATen operators, one file for each family. See ../table.py."""

from importlib import import_module
from pkgutil import iter_modules

for family in iter_modules(__path__):
    import_module(f"{__name__}.{family.name}")
