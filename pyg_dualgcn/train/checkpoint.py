"""A run's state in one safetensors file, which holds numbers and JSON and no code.

No generator state is stored: each epoch derives its own from the seed and its number.
"""

import json
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn.files import atomic
from pyg_dualgcn.ops.backend import as_array
from pyg_dualgcn.ops.edges import adjacency_of, read_edges
from pyg_dualgcn.ops.features import checked_entries
from pyg_dualgcn.ppmi.checksum import checked_ppmi
from pyg_dualgcn.recipe import Recipe
from pyg_dualgcn.train.features import row_chunks
from pyg_dualgcn.train.problem import Problem

FORMAT_VERSION = 1


@dataclass
class Progress:
    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int | None = None
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def identify(data: Data, problem: Problem, recipe: Recipe) -> dict[str, Any]:
    """Everything that decides the run's result, by the name that a user knows it by."""
    x, labels = problem.x, problem.labels
    if x.layout == torch.strided:
        features: Any = (as_array(x[rows].float()) for rows in row_chunks(*x.shape))
    else:
        entries = checked_entries(x)
        features = map(as_array, (entries.rows, entries.cols, entries.values))
    # The inputs, since the last bits of what is derived from them can differ between machines.
    edges = read_edges(*adjacency_of(data), data.num_nodes)
    ppmi = None
    if recipe.second_graph == "ppmi" and "ppmi_edge_index" in data:
        ppmi = read_edges(*checked_ppmi(data, data.num_nodes), data.num_nodes)
    return {
        **{
            f"recipe.{name}": value
            for name, value in json.loads(json.dumps(asdict(recipe))).items()
        },
        "seed": problem.seed,
        "batch_size": problem.batch_size,
        "num_classes": labels.num_classes,
        "data.x": f"{list(x.shape)} {digest(features)}",
        "data.edge_index": _digest_edges(*edges),
        "data.ppmi_edge_index": None if ppmi is None else _digest_edges(*ppmi),
        "data.y under train_mask": digest([as_array(labels.train)]),
        "data.y under val_mask": None if labels.val is None else digest([as_array(labels.val)]),
    }


def _digest_edges(index: Tensor, weight: Tensor | None) -> str:
    return digest(map(as_array, [index] if weight is None else [index, weight.float()]))


def digest(arrays: Any) -> str:
    code = 0
    for array in arrays:
        code = zlib.crc32(np.ascontiguousarray(array).data, code)
    return f"crc32 {code:08x}"


class Checkpoint:
    """Rank 0 alone touches the file, so the ranks need no shared disk."""

    def __init__(self, path: Path, identity: dict[str, Any], problem: Problem, every: int) -> None:
        self.path, self.identity, self.ranks, self.every = path, identity, problem.ranks, every

    def write(
        self, model: torch.nn.Module, optimizer: torch.optim.Optimizer, progress: Progress
    ) -> None:
        if self.ranks.rank:
            return
        groups = {"model": model.state_dict(), "best": progress.best_weights}
        groups |= {f"optimizer.{i}": state for i, state in optimizer.state_dict()["state"].items()}
        tensors = {
            f"{group}/{name}": tensor.cpu().contiguous()
            for group, state in groups.items()
            for name, tensor in state.items()
        }
        header = {
            "version": FORMAT_VERSION,
            "identity": self.identity,
            "history": progress.history,
            "best_epoch": progress.best_epoch,
        }
        with atomic(self.path) as partial:
            partial.write_bytes(save(tensors, {"pyg_dualgcn.checkpoint": json.dumps(header)}))

    def restore(self, model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> Progress:
        stored = [None if self.ranks.rank else self._read()]
        if self.ranks.size > 1:
            dist.broadcast_object_list(stored)
        if stored[0] is None:
            return Progress()
        if isinstance(stored[0], str):  # Every rank fails alike.
            raise ValueError(
                f"The checkpoint {self.path} {stored[0]}. Use another folder, or delete it to "
                f"start again"
            )
        header, groups = stored[0]
        model.load_state_dict(groups.pop("model"))
        best_weights = groups.pop("best", {})
        state = {int(name.removeprefix("optimizer.")): group for name, group in groups.items()}
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        return Progress(header["history"], header["best_epoch"], best_weights)

    def _read(self) -> tuple[dict[str, Any], dict[str, dict[str, Tensor]]] | str | None:
        """The header and tensors, or why they cannot be used, or None if there is no file."""
        if not self.path.exists():
            return None
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(self.path, "pt") as file:
                header = json.loads((file.metadata() or {})["pyg_dualgcn.checkpoint"])
                if header["version"] != FORMAT_VERSION:
                    return f"has format version {header['version']}, and needs a newer pyg_dualgcn"
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, name = key.split("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        except (SafetensorError, KeyError, ValueError) as error:
            return f"cannot be read ({error})"
        differences = [
            f"{name} was {value!r} and is {self.identity.get(name)!r}"
            for name, value in header["identity"].items()
            if self.identity.get(name) != value
        ]
        return f"is from another run: {'; '.join(differences)}" if differences else (header, groups)
