"""Each run's state in one safetensors file, which holds numbers and JSON and no code.

No generator state is stored: each epoch derives its own from the seed and its number.
"""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from pyg_dualgcn.files import atomic
from pyg_dualgcn.nn.scaling import FeatureScaling
from pyg_dualgcn.problem.problem import Problem
from pyg_dualgcn.problem.ranks import Ranks
from pyg_dualgcn.recipe import PLAIN
from pyg_dualgcn.select.runs import Candidate

FORMAT_VERSION = 2
_KEY = "pyg_dualgcn.checkpoint"

Value = TypeVar("Value")


@dataclass
class Progress:
    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int | None = None
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def best(self) -> dict[str, Any] | None:
        return None if self.best_epoch is None else self.history[self.best_epoch]

    def keep(self, epoch: int, model: torch.nn.Module) -> None:
        """Buffers are left out: they never change, and some have a row for each node."""
        self.best_epoch = epoch
        self.best_weights = {name: p.detach().clone() for name, p in model.named_parameters()}


class Checkpoints:
    """A fit's folder. Rank 0 alone touches it, so the ranks need no shared disk.

    A file names the candidate that it holds. Those of version 1 do not: they are numbered in the
    order of that release's search. A fit that was begun so goes on so, with the scaling it had.
    """

    def __init__(self, folder: Path, every: int, ranks: Ranks) -> None:
        self.folder, self.every, self.ranks = folder, every, ranks
        self.identity: dict[str, Any] = {}
        self.headers: dict[Path, dict[str, Any]] = {}
        for path in _on_first_rank(ranks, folder, lambda: sorted(folder.glob("run-*.safetensors"))):
            self.headers[path] = _on_first_rank(ranks, path, partial(_read_header, path))
        self.is_version_1 = any(header["candidate"] is None for header in self.headers.values())
        self.count = 0

    def check(self, identity: dict[str, Any]) -> None:
        """Refuse a folder that is another fit's, and otherwise make it this one's."""
        self.identity = identity
        for path, header in self.headers.items():
            differences = [
                f"{name} was {value!r} and is {identity.get(name)!r}"
                for name, value in header["identity"].items()
                if identity.get(name) != value
            ]
            if differences:
                raise ValueError(_refusal(path, f"is from another run: {'; '.join(differences)}"))

    def version_1_scaling(self) -> FeatureScaling:
        """What ``feature_scaling="auto"`` gave that fit."""
        path = next(iter(self.headers))
        state = _on_first_rank(self.ranks, path, partial(_read_groups, path))["model"]
        scaling = FeatureScaling(None if "scaling.shift" in state else "l2")
        scaling.shift, scaling.scale = state.get("scaling.shift"), state.get("scaling.scale")
        return scaling

    def of(self, problem: Problem, candidate: Candidate) -> "Checkpoint":
        self.count += 1
        if self.is_version_1:
            return Checkpoint(self, self.folder / f"run-{self.count - 1}.safetensors", None)
        settings = asdict(candidate.recipe) | candidate._asdict() | {"recipe": None}
        key = json.loads(json.dumps(settings | {"labels": int(problem.labelled.sum())}))
        for path, header in self.headers.items():
            if header["candidate"] == key:
                return Checkpoint(self, path, key)
        paths = (self.folder / f"run-{n}.safetensors" for n in range(len(self.headers) + 1))
        path = next(path for path in paths if path not in self.headers)
        self.headers[path] = {"candidate": key}
        return Checkpoint(self, path, key)


@dataclass
class Checkpoint:
    folder: Checkpoints
    path: Path
    candidate: dict[str, Any] | None

    @property
    def every(self) -> int:
        return self.folder.every

    def write(
        self, model: torch.nn.Module, optimizer: torch.optim.Optimizer, progress: Progress
    ) -> None:
        if self.folder.ranks.rank:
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
            "identity": self.folder.identity,
            "candidate": self.candidate,
            "history": progress.history,
            "best_epoch": progress.best_epoch,
        }
        with atomic(self.path) as partial_file:
            partial_file.write_bytes(save(tensors, {_KEY: json.dumps(header)}))

    def restore(self, model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> Progress:
        header = self.folder.headers.get(self.path, {})
        if "history" not in header:
            return Progress()
        groups = _on_first_rank(self.folder.ranks, self.path, partial(_read_groups, self.path))
        model.load_state_dict(groups.pop("model"))
        best_weights = groups.pop("best", {})
        state = {int(name.removeprefix("optimizer.")): group for name, group in groups.items()}
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        return Progress(list(header["history"]), header["best_epoch"], best_weights)


def _read_header(path: Path) -> dict[str, Any]:
    with safe_open(path, "pt") as file:
        header: dict[str, Any] = json.loads((file.metadata() or {})[_KEY])
    if header["version"] == 1:
        header["candidate"] = None
        header["identity"] |= {"metric": "accuracy", "class_weight": None, "patience": None}
        header["identity"] |= {f"recipe.{name}": value for name, value in PLAIN.items()}
        header["history"] = [
            {"val_score": each["val_accuracy"]} | each for each in header["history"]
        ]
    elif header["version"] != FORMAT_VERSION:
        raise ValueError(f"format version {header['version']} needs a newer pyg_dualgcn")
    return header


def _read_groups(path: Path) -> dict[str, dict[str, Tensor]]:
    groups: dict[str, dict[str, Tensor]] = {}
    with safe_open(path, "pt") as file:
        for key in file.keys():  # noqa: SIM118 (not a dict)
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
    return groups


def _on_first_rank(ranks: Ranks, path: Path, read: Callable[[], Value]) -> Value:
    """What rank 0 reads. If that fails, every rank fails alike."""
    outcome: list[Any] = [None, None]
    if ranks.rank == 0:
        try:
            outcome[0] = read()
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            outcome[1] = _refusal(path, f"cannot be read ({error})")
    if ranks.size > 1:
        dist.broadcast_object_list(outcome)
    if outcome[1] is not None:
        raise ValueError(outcome[1])
    return cast(Value, outcome[0])


def _refusal(path: Path, reason: str) -> str:
    return f"The checkpoint {path} {reason}. Use another folder, or delete it to start again"
