"""Imports run one way, and the extras are optional."""

import ast
import doctest
import graphlib
import re
import subprocess
import sys
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

import pytest

import geomstats_msvm as gm
from geomstats_msvm import visualization

PACKAGE_DIRECTORY = Path(gm.__file__).parent
PACKAGE_NAME = PACKAGE_DIRECTORY.name
# Each of these layers may import itself and the layers before it.
ORDERED_LAYERS = [
    "geometry",
    "numerics",
    "design",
    "learning",
    "inference",
    "visualization",
]
ALLOWED_IMPORTS = {
    layer: set(ORDERED_LAYERS[: index + 1])
    for index, layer in enumerate(ORDERED_LAYERS)
}
ALLOWED_IMPORTS["io"] = {"io", "geometry"}
ALLOWED_IMPORTS["datasets"] = {"datasets", "geometry"}
ALLOWED_IMPORTS["study"] = {"study", *ALLOWED_IMPORTS}
SHARED_MODULES = {path.stem for path in PACKAGE_DIRECTORY.glob("*.py")} - {"__init__"}
OPTIONAL_LIBRARIES = (
    "matplotlib",
    "mpl_toolkits",
    "nibabel",
    "nilearn",
    "jinja2",
    "pyvista",
    "vtk",
    "vtkmodules",
)
PLOTTING_LIBRARIES = (
    "matplotlib",
    "mpl_toolkits",
    "seaborn",
    "plotly",
    "nilearn.plotting",
    "geomstats.visualization",
)
FIGURE_FUNCTION_NAMES = [
    name for name in dir(visualization) if name.startswith(("plot_", "animate_"))
]


class Import(NamedTuple):
    layer: str
    path: Path
    imported_name: str


def get_module_name(path):
    return ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts)


def list_imported_names(path):
    """Return the dotted names that a file imports, inside functions too."""
    package_name = get_module_name(path).rpartition(".")[0]
    imported_names = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        match node:
            case ast.Import(aliases):
                imported_names += [alias.name for alias in aliases]
            case ast.ImportFrom(module, aliases, level):
                source = resolve_name("." * level + (module or ""), package_name)
                imported_names += [f"{source}.{alias.name}" for alias in aliases]
            case ast.Call(
                ast.Name("import_extra" | "import_module"), [ast.Constant(name)]
            ):
                imported_names.append(name)
    return imported_names


@cache
def list_imports():
    return [
        Import(layer, path, imported_name)
        for layer in ALLOWED_IMPORTS
        for path in (PACKAGE_DIRECTORY / layer).rglob("*.py")
        for imported_name in list_imported_names(path)
    ]


def list_internal_imports():
    return [
        entry
        for entry in list_imports()
        if entry.imported_name.partition(".")[0] == PACKAGE_NAME
    ]


def test_every_subpackage_is_a_known_layer():
    subpackages = {path.parent.name for path in PACKAGE_DIRECTORY.glob("*/*.py")}
    assert subpackages == set(ALLOWED_IMPORTS)


@pytest.mark.parametrize("layer", ALLOWED_IMPORTS)
def test_layer_imports_only_lower_layers(layer):
    imports = [entry for entry in list_internal_imports() if entry.layer == layer]
    allowed_names = ALLOWED_IMPORTS[layer] | SHARED_MODULES
    violations = [
        entry
        for entry in imports
        if entry.imported_name.partition(".")[2].partition(".")[0] not in allowed_names
    ]
    assert imports
    assert violations == []


def test_import_graph_has_no_cycle():
    dependencies = {}
    for entry in list_imports():
        parent_name = entry.imported_name.rpartition(".")[0]
        module_dependencies = dependencies.setdefault(
            get_module_name(entry.path), set()
        )
        module_dependencies.update([entry.imported_name, parent_name])
    assert len(dependencies) > 100
    graphlib.TopologicalSorter(dependencies).prepare()


def test_private_names_are_imported_only_within_their_directory():
    violations = []
    for entry in list_internal_imports():
        owner_name, *private_parts = re.split(r"\._(?!_)", entry.imported_name)
        if not private_parts:
            continue
        owner_path = PACKAGE_DIRECTORY.parent / owner_name.replace(".", "/")
        owner_directory = owner_path if owner_path.is_dir() else owner_path.parent
        if not entry.path.is_relative_to(owner_directory):
            violations.append(entry)
    assert violations == []


def test_only_visualization_imports_plotting_libraries():
    plotting_layers = {
        entry.layer
        for entry in list_imports()
        if entry.imported_name.startswith(PLOTTING_LIBRARIES)
    }
    assert plotting_layers == {"visualization"}


def test_package_imports_and_fits_without_extras(tmp_path):
    script = f"""
import sys
sys.modules.update(dict.fromkeys({OPTIONAL_LIBRARIES}))

import geomstats_msvm.visualization
from geomstats_msvm import *

X, y = make_ellipsoids(random_state=0)
for classifier_class in (
    GeodesicMeanDifference, TangentSVM, TangentDWD, IterativeTangentSVM,
    IterativeTangentDWD, ManifoldSVM, ManifoldDWD,
):
    model = classifier_class(MRepSpace.from_samples(X)).fit(X, y)
    assert model.score(X, y) > 0.7, classifier_class
study = compare_groups(X, y, MRepSpace, n_permutations=19)
assert study.finding in study.summary() and study._repr_html_() is None
write_medial_model(sys.argv[1], X[0])
assert read_medial_model(sys.argv[1]).mrep.shape == X[0].shape
"""
    command = [sys.executable, "-c", script, tmp_path / "model.m3d"]
    process = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert process.returncode == 0, process.stderr


def block_optional_libraries(monkeypatch):
    loaded_modules = [
        name for name in sys.modules if name.partition(".")[0] in OPTIONAL_LIBRARIES
    ]
    for name in (*OPTIONAL_LIBRARIES, *loaded_modules):
        monkeypatch.setitem(sys.modules, name, None)


@pytest.mark.parametrize("function_name", FIGURE_FUNCTION_NAMES)
def test_figure_function_names_missing_plot_extra(function_name, monkeypatch):
    function = getattr(visualization, function_name)
    examples = doctest.DocTestParser().get_examples(function.__doc__)
    source = "".join(example.source for example in examples)
    block_optional_libraries(monkeypatch)
    with pytest.raises(ImportError, match="the 'plot' extra"):
        exec(source, dict(function.__globals__))


def test_tensor_readers_and_writers_name_missing_nifti_extra(tmp_path, monkeypatch):
    population, _, is_lesion = gm.make_tensor_fields(random_state=0)
    path = tmp_path / "tensors.nii"
    gm.write_tensor_field(path, population.tensors[0], population)
    block_optional_libraries(monkeypatch)
    for call in (
        lambda: gm.read_tensor_field(path),
        lambda: gm.read_tensor_population([path]),
        lambda: gm.write_tensor_field(path, population.tensors[0], population),
        lambda: gm.write_voxel_map(path, is_lesion, population),
    ):
        with pytest.raises(ImportError, match="the 'nifti' extra"):
            call()


def test_vtp_reader_and_writer_name_missing_mesh_extra(tmp_path, monkeypatch):
    surface = gm.implied_surface(gm.deformed_ellipsoid())
    header_path = tmp_path / "header.xml"
    header_path.write_text(
        "<s-rep><nRows>3</nRows><nCols>3</nCols><upSpoke>up.vtp</upSpoke>"
        "<downSpoke>down.vtp</downSpoke><crestSpoke>crest.vtp</crestSpoke></s-rep>"
    )
    for side in ("up", "down", "crest"):
        (tmp_path / f"{side}.vtp").touch()
    block_optional_libraries(monkeypatch)
    with pytest.raises(ImportError, match="the 'mesh' extra"):
        gm.write_surface(tmp_path / "surface.vtp", surface)
    with pytest.raises(ImportError, match="the 'mesh' extra"):
        gm.read_medial_model(header_path)
