"""``fit``, and the models that it returns.

``data`` prepares a graph, ``candidates`` has the kinds of model, ``network`` trains a DualGCN,
``search`` chooses on validation, ``prediction`` uses the result and ``saving`` stores it.
"""

from typing import TYPE_CHECKING

from pyg_dualgcn._backend.lazy import lazy_names

if TYPE_CHECKING:
    from pyg_dualgcn.training.fitting import fit
    from pyg_dualgcn.training.prediction.pipeline import predict
    from pyg_dualgcn.training.recipe import Recipe
    from pyg_dualgcn.training.result import FitResult
    from pyg_dualgcn.training.saving import load, save
else:  # The command line reads `recipe` for its help.
    __getattr__ = lazy_names(
        __name__,
        {
            "fitting": ["fit"],
            "prediction.pipeline": ["predict"],
            "recipe": ["Recipe"],
            "result": ["FitResult"],
            "saving": ["load", "save"],
        },
    )

__all__ = ["FitResult", "Recipe", "fit", "load", "predict", "save"]
