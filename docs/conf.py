from pyg_dualgcn import Recipe
from pyg_dualgcn.training.recipe import describe_settings

project = "pyg_dualgcn"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx.ext.mathjax"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
napoleon_use_ivar = True


def list_settings(app, what, name, obj, options, lines):
    if obj is Recipe:
        lines += ["", *(f":param {key}: {text}" for key, text in describe_settings().items())]


def setup(app):
    app.connect("autodoc-process-docstring", list_settings)
