"""Import this module to register every fast geometry kernel and space validator."""

from importlib import import_module
from pkgutil import iter_modules

from geomstats_msvm.numerics.manifold import (
    geometry_kernels,
    space_validation,  # noqa: F401
)

for module_info in iter_modules(geometry_kernels.__path__):
    import_module(f"{geometry_kernels.__name__}.{module_info.name}")
