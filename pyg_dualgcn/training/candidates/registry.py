"""The kinds of model beside the network. A new kind is a file, and an entry here.

``Scorer`` serves any ``ColumnModel``. Another kind needs a function in ``serving/models.py``.
"""

from typing import Any, cast

from torch.nn import Module

from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.training.candidates.base import Candidate, Predictor
from pyg_dualgcn.training.candidates.constant import Constant
from pyg_dualgcn.training.candidates.linear import Linear
from pyg_dualgcn.training.candidates.network import NetworkPredictor
from pyg_dualgcn.training.candidates.propagation import LabelPropagation
from pyg_dualgcn.training.candidates.trees import Trees

# They join "best" and are the baselines of a report. The cheapest come first.
SIMPLE: list[Candidate] = [LabelPropagation(), Linear(), Trees()]


def predictor_of(model: Module) -> Predictor:
    return NetworkPredictor(model) if isinstance(model, DualGCN) else cast(Predictor, model)


def rebuilt(description: dict[str, Any]) -> Module:
    """The model of ``Predictor.description``, ready for its ``state_dict``."""
    kinds: list[Any] = [*SIMPLE, Constant()]
    classes = {kind.name: kind.model_class for kind in kinds}
    return cast(Module, classes[description["kind"]](*description["arguments"]))
