"""Imports of the libraries that only some features need."""

from importlib import import_module
from types import ModuleType

_EXTRA_OF_LIBRARY = {
    "matplotlib": "plot",
    "nibabel": "nifti",
    "pyvista": "mesh",
    "nilearn": "brain",
    "jinja2": "report",
}


def import_extra(module: str) -> ModuleType:
    """Import an optional library, or name the extra that installs it."""
    library = module.partition(".")[0]
    try:
        return import_module(module)
    except ImportError as error:
        extra = _EXTRA_OF_LIBRARY[library]
        raise ImportError(
            f"This call needs {library}, which comes with the '{extra}' extra of "
            f'geomstats-msvm. In a clone, run: pip install ".[{extra}]"'
        ) from error
