"""Rehearse the move into geomstats, on a copy of a clone of its main branch.

    python tools/rehearse_upstream.py GEOMSTATS_CLONE [--output-directory DIRECTORY]
        [--skip-package-tests]

1. Apply the patch for Python 3.15, and run its test.
2. Run this package's whole test suite against the patched geomstats.
3. Copy the package into geomstats step by step, and run each step's tests there. This
   package cannot be imported then, and a test that needs a later step is skipped.

The clone is not modified.
"""

import argparse
import ast
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
PACKAGE_NAME = "geomstats_msvm"
PACKAGE_DIRECTORY = REPOSITORY_ROOT / PACKAGE_NAME
PATCH_PATH = Path(__file__).resolve().with_name("geomstats-python-3.15.patch")
PATCH_TEST_PATH = "tests/tests_geomstats/test_backend/test_importer.py"

# The first prefix that matches a module's name determines its name in geomstats.
UPSTREAM_PREFIXES = {
    "geometry.base": "geometry.float_metric",
    "exceptions": "sample_errors",
    "design": "learning.control_points",
    "learning": "learning.control_points",
    "": "",
}

# The tests import this module in place of the package.
NAMESPACE_TEMPLATE = """import pytest
{imports}

def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    pytest.skip(f"{{name}} was not copied", allow_module_level=True)
"""


class Step(NamedTuple):
    """Modules, which are copied with all that they import, and their test files."""

    name: str
    modules: list[str]
    test_files: list[str]


KERNEL_MODULES = [
    f"numerics.manifold.geometry_kernels.{path.stem}"
    for path in PACKAGE_DIRECTORY.glob("numerics/manifold/geometry_kernels/[a-z]*.py")
]
STEPS = [
    Step(
        name="Medial spaces",
        modules=["geometry.medial_spaces"],
        test_files=[
            "geometry/test_medial_spaces.py",
            "geometry/test_geomstats_cases.py",
        ],
    ),
    Step(
        name="Mean and tangent space",
        modules=["numerics.manifold.mean", "numerics.manifold.tangent_space"],
        test_files=[],
    ),
    Step(
        name="Classifiers",
        modules=["learning.classifiers"],
        test_files=[
            "learning/test_classifiers_flat_space.py",
            "learning/test_multiclass.py",
            "learning/test_classifiers_basic.py",
            "numerics/solvers/test_margins.py",
            "numerics/solvers/test_leave_one_out.py",
        ],
    ),
    Step(
        name="Fast kernels and TangentCoordinates",
        modules=[
            "learning.tangent_coordinates",
            "numerics.manifold.fast_kernels",
            *KERNEL_MODULES,
        ],
        test_files=[
            "learning/test_classifiers_curved_space.py",
            "learning/test_classifiers_any_manifold.py",
            "numerics/manifold/test_mean.py",
            "numerics/manifold/test_operations.py",
        ],
    ),
]


def get_module_path(module, package_directory=PACKAGE_DIRECTORY):
    """Return the file of a module, whose dotted name is relative to the package."""
    return package_directory / f"{module.replace('.', '/')}.py"


def find_dependencies(modules):
    """Return these modules of the package, and all of its modules that they import."""
    dependencies = set()
    pending_modules = list(modules)
    while pending_modules:
        module = pending_modules.pop()
        module_path = get_module_path(module)
        if module in dependencies or not module_path.exists():
            continue
        dependencies.add(module)
        for node in ast.walk(ast.parse(module_path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and PACKAGE_NAME in node.module:
                source = node.module.removeprefix(f"{PACKAGE_NAME}.")
                pending_modules.append(source)
                # An imported name may be a module itself.
                pending_modules += [f"{source}.{alias.name}" for alias in node.names]
    return dependencies


def count_lines(modules):
    """Count the lines of some modules."""
    return sum(get_module_path(module).read_bytes().count(b"\n") for module in modules)


def get_upstream_name(module):
    """Return a module's dotted name relative to geomstats."""
    prefix = next(prefix for prefix in UPSTREAM_PREFIXES if module.startswith(prefix))
    return UPSTREAM_PREFIXES[prefix] + module.removeprefix(prefix)


def copy_with_upstream_imports(source_path, target_path):
    """Copy a file, and redirect its imports of the package to geomstats."""

    def redirect_import(match):
        module = match["module"]
        return f"geomstats.{get_upstream_name(module)}" if module else "copied_names"

    pattern = rf"{PACKAGE_NAME}(\.(?P<module>[\w.]+))?"
    text = re.sub(pattern, redirect_import, source_path.read_text("utf-8"))
    target_path.parent.mkdir(parents=True, exist_ok=True)
    (target_path.parent / "__init__.py").touch()
    # Mode "x" fails instead of replacing one of geomstats' own files.
    with target_path.open("x", encoding="utf-8") as file:
        file.write(text)


def run_python(arguments, working_directory, import_directories):
    """Run Python in a subprocess, and return whether it succeeded."""
    python_path = os.pathsep.join(str(directory) for directory in import_directories)
    process = subprocess.run(
        [sys.executable, *arguments],
        cwd=working_directory,
        env=os.environ | {"PYTHONPATH": python_path},
    )
    return process.returncode == 0


def rehearse_patch(upstream_root):
    """Apply the patch for Python 3.15, and return whether its test passes."""
    print("\nThe patch for Python 3.15", flush=True)
    with PATCH_PATH.open("rb") as patch_file:
        subprocess.run(
            ["patch", "-p1"], stdin=patch_file, cwd=upstream_root, check=True
        )
    arguments = ["-m", "pytest", "-q", PATCH_TEST_PATH]
    return run_python(arguments, upstream_root, [upstream_root])


def run_package_tests(upstream_root):
    """Return whether this package's tests pass with the patched geomstats."""
    print("\nThis package on the patched geomstats", flush=True)
    arguments = ["-m", "pytest", "-q", "-n", "auto"]
    return run_python(arguments, REPOSITORY_ROOT, [upstream_root, REPOSITORY_ROOT])


def create_test_directory(upstream_root):
    """Create a directory for tests, in which this package cannot be imported."""
    test_directory = upstream_root / "tests" / "control_points"
    copy_with_upstream_imports(
        REPOSITORY_ROOT / "tests/spaces.py", test_directory / "spaces.py"
    )
    (test_directory / "__init__.py").unlink()
    conftest = f"import sys\nsys.modules[{PACKAGE_NAME!r}] = None\n"
    (test_directory / "conftest.py").write_text(conftest)
    configuration = "[pytest]\naddopts = --import-mode=importlib\n"
    (test_directory / "pytest.ini").write_text(configuration)
    return test_directory


def rehearse_steps(upstream_root):
    """Copy each step into geomstats, and return whether the tests of all steps pass."""
    test_directory = create_test_directory(upstream_root)
    copied_modules = set()
    outcomes = []
    for step in STEPS:
        new_modules = find_dependencies(step.modules) - copied_modules
        copied_modules |= new_modules
        for module in new_modules:
            upstream_name = get_upstream_name(module)
            target_path = get_module_path(upstream_name, upstream_root / "geomstats")
            copy_with_upstream_imports(get_module_path(module), target_path)
        for test_file in step.test_files:
            source_path = REPOSITORY_ROOT / "tests" / test_file
            copy_with_upstream_imports(source_path, test_directory / test_file)
        imports = "\n".join(
            f"from geomstats.{get_upstream_name(module)} import *"
            for module in sorted(copied_modules)
        )
        namespace_path = test_directory / "copied_names.py"
        namespace_path.write_text(NAMESPACE_TEMPLATE.format(imports=imports))

        n_lines = count_lines(new_modules)
        print(f"\n{step.name}: {len(new_modules)} files, {n_lines:,} lines", flush=True)
        if step.test_files:
            arguments = ["-m", "pytest", "-qrfs", "-n", "auto", *step.test_files]
        else:
            arguments = [namespace_path]
        import_directories = [upstream_root, test_directory]
        outcomes.append(run_python(arguments, test_directory, import_directories))
    return all(outcomes)


def main():
    """Run the rehearsal, and exit with 1 if any of its tests fails."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clone", type=Path, help="a clone of geomstats")
    parser.add_argument(
        "--output-directory", type=Path, help="a new directory that keeps the result"
    )
    parser.add_argument("--skip-package-tests", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        upstream_root = (
            options.output_directory or Path(temporary_directory)
        ).resolve()
        shutil.copytree(options.clone / "geomstats", upstream_root / "geomstats")
        outcomes = [rehearse_patch(upstream_root)]
        if not options.skip_package_tests:
            outcomes.append(run_package_tests(upstream_root))
        outcomes.append(rehearse_steps(upstream_root))
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()
