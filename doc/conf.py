"""The manual's settings. Build it by ``sphinx-build -W doc build/html``."""

from docutils.nodes import Node
from sphinx.application import Sphinx
from sphinx.util.logging import get_node_location
from sphinx_gallery.sorting import ExplicitOrder

import sklearn_exprbm

project = "sklearn-exprbm"
release = version = sklearn_exprbm.__version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_typehints = "none"  # the docstrings give the types
numpydoc_show_class_members = False
# Every parameter is documented, in order. scikit-learn's own methods are not checked.
numpydoc_validation_checks = {"GL06", "GL07", "GL08", "PR01", "PR02", "PR03", "PR07"}
numpydoc_validation_exclude = {
    r"\.(set_\w+_request|set_output|set_callbacks|fit_transform|get_metadata_routing)$",
    r"\.units\.\w+\.\w+$",  # their one argument is described on `Unit`
}
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py",
    "ignore_pattern": r"experiment\.py",
    "within_subsection_order": ExplicitOrder(
        [
            "quickstart.py",
            "tuning_features.py",
            "few_labels.py",
            "pooled_regression.py",
            "synthetic_table.py",
            "*",
            "figures_1_2.py",
            "figure_3.py",
            "figures_4_5.py",
            "figure_6.py",
            "figures_7_8.py",
        ]
    ),
    "abort_on_example_error": True,
    "download_all_examples": False,
    "write_computation_times": False,
    "capture_repr": (),
}

html_theme = "furo"
html_title = project
html_show_copyright = False


def unlink_inherited(app: Sphinx, env: object, link: Node, text: Node) -> Node | None:
    """Keep only the text of scikit-learn's references, which are to its own manual."""
    return text if "docstring of sklearn." in str(get_node_location(link)) else None


def setup(app: Sphinx) -> None:
    """Add the hooks."""
    app.connect("missing-reference", unlink_inherited)
