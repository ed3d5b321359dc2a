"""What ``consistency_loss`` needs of the call before it."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from pyg_dualgcn._backend.ops.backend import is_compiled, is_traced
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.matrix import Features
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn._backend.warn import warn
from pyg_dualgcn.nn.reading import Inputs

_PATIENCE = 25  # Training calls, before a loop is told that it leaves out the global branch.


class LastCall:
    def __init__(self, patience: int = _PATIENCE) -> None:
        self._kept: tuple[Features, Graph, Tensor] | None = None
        self._patience = patience

    def keep(self, inputs: Inputs, local: Tensor, training: bool) -> None:
        x, (graph, *ppmi) = inputs
        if is_traced() and not is_compiled():  # An exported program keeps no state.
            return
        if ppmi:  # Both branches have run already.
            self._kept, self._patience = None, 0
            return
        self._kept = x, graph, local.clone()  # The caller may change the output in place.
        if training and local.requires_grad and not is_traced() and self._patience:
            self._patience -= 1
            if not self._patience:
                warn(
                    "This loop trains a plain GCN, since it never asks for the global branch. To "
                    "train DualGCN, add ramp_up(epoch) * model.consistency_loss() to the loss. If "
                    "a GCN is meant, train model.local_branch()"
                )

    def recall(self, training: bool) -> tuple[Features, Graph, Tensor]:
        """The features, the graph and the local branch's output."""
        if self._kept is None:
            raise RuntimeError(
                "consistency_loss follows a call of model(x, edge_index). After model(data), which "
                "gives both branches, use dual_loss"
            )
        self._patience, (x, graph, local) = 0, self._kept
        return x, replace(graph, cache=TensorCache(training)), local

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the model holds none of the data."""
        return LastCall, (self._patience,)
