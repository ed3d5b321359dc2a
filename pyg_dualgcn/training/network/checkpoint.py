"""Each run's state in one safetensors file, which holds numbers and JSON and no code.

No generator state is stored: each epoch derives its own from the seed and its number.
"""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from itertools import islice
from pathlib import Path
from typing import Any, cast

import torch
import torch.distributed as dist
from torch import Tensor

from pyg_dualgcn._backend.archive import FAULTS, read_archive, write_archive
from pyg_dualgcn._backend.arguments import check_int
from pyg_dualgcn._backend.distributed import Ranks, Value, from_every_rank
from pyg_dualgcn._backend.files import claimed
from pyg_dualgcn.training.data.problem import Problem
from pyg_dualgcn.training.network.build import Design
from pyg_dualgcn.training.recipe import PLAIN, Recipe
from pyg_dualgcn.transforms.features.scaling import FeatureScaling

FORMAT_VERSION = 3
SEARCH = 4  # Of an earlier search, the stored runs are completed and no network is begun.
_KEY = "pyg_dualgcn.checkpoint"
_SCORES = ("val_score", "val_accuracy", "val_loss")


@dataclass
class Progress:
    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int | None = None
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def best(self) -> dict[str, Any] | None:
        return None if self.best_epoch is None else self.history[self.best_epoch]


@contextlib.contextmanager
def open_checkpoints(folder: Path, every: int, ranks: Ranks) -> Iterator["Checkpoints"]:
    """The folder, which no other fit can use meanwhile."""
    with contextlib.ExitStack() as claim:
        yield Checkpoints(folder, every, ranks, claim)


def is_of_earlier_search(folder: Any) -> bool:
    """Whether runs in this folder, or in one below, were begun by an earlier search."""
    paths = () if folder is None else Path(folder).rglob("run-0.safetensors")
    with contextlib.suppress(OSError, *FAULTS):  # The fit that opens the file says what is wrong.
        return any(_read_header(path)["search"] < SEARCH for path in islice(paths, 1))
    return False


class Checkpoints:
    """A fit's folder. One rank alone touches it, so the ranks need no shared disk.

    That keeper is the first rank with the most runs in its folder, because a restart deals the
    ranks out to the hosts anew.
    """

    def __init__(self, folder: Path, every: int, ranks: Ranks, claim: contextlib.ExitStack) -> None:
        self.folder, self.every, self.ranks = folder, every, ranks
        counts = from_every_rank(ranks, len(self._paths()))
        self.keeper = counts.index(max(counts))
        self.identity: dict[str, Any] = {}
        self.read(folder, lambda path: claim.enter_context(claimed(path)))
        if self.read(folder, Path.is_file):
            raise NotADirectoryError(f"'checkpoint' must be a folder, and {folder} is a file")
        paths = self.read(folder, lambda _: self._paths())
        self.headers = {path: self.read(path, _read_header) for path in paths}
        self.search = min((each["search"] for each in self.headers.values()), default=SEARCH)
        self.is_version_1 = self.search == 1

    def _paths(self) -> list[Path]:
        """In the order in which their runs began."""
        return sorted(self.folder.glob("run-*.safetensors"), key=lambda p: (len(p.name), p.name))

    def read(self, path: Path, reader: Callable[[Path], Value]) -> Value:
        """What the keeper reads. If that fails, every rank fails alike."""
        outcome: list[Any] = [None]
        if self.ranks.rank == self.keeper:
            try:
                outcome = [reader(path)]
            except OSError as error:
                outcome = [error]
            except FAULTS as error:
                outcome = [_refusal(path, f"cannot be read ({error})")]
        if self.ranks.size > 1:
            dist.broadcast_object_list(outcome, self.keeper)
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return cast(Value, outcome[0])

    def check(self, identity: dict[str, Any]) -> None:
        """Refuse a folder that is another fit's, and otherwise make it this one's."""
        self.identity = identity = self.read(self.folder, lambda _: identity)  # The keeper's.
        for path, header in self.headers.items():
            differences = [
                f"{name} was {value!r} and is {identity.get(name)!r}"
                for name, value in header["identity"].items()
                if identity.get(name) != value
            ]
            if differences:
                raise _refusal(path, f"is from another run: {'; '.join(differences)}")

    def version_1_scaling(self) -> FeatureScaling:
        """What ``feature_scaling="auto"`` gave that fit."""
        state = self.read(next(iter(self.headers)), lambda path: _read_groups(path)["model"])
        scaling = FeatureScaling(None if "scaling.shift" in state else "l2")
        scaling.shift, scaling.scale = state.get("scaling.shift"), state.get("scaling.scale")
        return scaling

    def designs(self, problem: Problem, plain_recipes: list[Recipe]) -> list[Design]:
        """Of the stored runs on this problem's labels, in the order in which they began."""
        for header, recipe in zip(self.headers.values(), plain_recipes, strict=False):
            # Version 1 did not name its runs, which were the plain models in order.
            header["candidate"] = header["candidate"] or _name(problem, Design(recipe))
        keys = [header["candidate"] for header in self.headers.values()]
        names = {setting.name for setting in fields(Recipe)}
        return [
            Design(
                Recipe(**{n: key[n] for n in names & set(key)}), key["reads_labels"], key["draw"]
            )
            for key in keys
            if key is not None and key["labels"] == int(problem.labelled.sum())
        ]

    def of(self, problem: Problem, design: Design) -> "Checkpoint":
        key = _name(problem, design)
        for path, header in self.headers.items():
            stored = header["candidate"]  # Earlier releases had fewer settings.
            if stored and all(stored.get(name, value) == value for name, value in key.items()):
                return Checkpoint(self, path, key)
        paths = (self.folder / f"run-{n}.safetensors" for n in range(len(self.headers) + 1))
        path = next(path for path in paths if path not in self.headers)
        self.headers[path] = {"candidate": key}
        return Checkpoint(self, path, key)


@dataclass
class Checkpoint:
    folder: Checkpoints
    path: Path
    candidate: dict[str, Any]

    @property
    def every(self) -> int:
        return self.folder.every

    def write(
        self, model: torch.nn.Module, optimizer: torch.optim.Optimizer, progress: Progress
    ) -> None:
        if self.folder.ranks.rank != self.folder.keeper:
            return
        groups = {"model": model.state_dict(), "best": progress.best_weights}
        groups |= {f"optimizer.{i}": state for i, state in optimizer.state_dict()["state"].items()}
        tensors = {
            f"{group}/{name}": tensor
            for group, state in groups.items()
            for name, tensor in state.items()
        }
        header = {
            "identity": self.folder.identity,
            "candidate": self.candidate,
            "search": self.folder.search,
            "history": progress.history,
            "best_epoch": progress.best_epoch,
        }
        write_archive(self.path, _KEY, FORMAT_VERSION, header, tensors)

    def restore(self, model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> Progress:
        header = self.folder.headers.get(self.path, {})
        if "history" not in header:
            return Progress()
        groups = self.folder.read(self.path, _read_groups)
        try:
            model.load_state_dict(groups.pop("model"))
            best_weights = groups.pop("best", {})
            if not _shapes(best_weights).items() <= _shapes(model.state_dict()).items():
                raise ValueError("its best weights do not fit the model")
            _restore_optimizer(optimizer, groups)
        except FAULTS as error:
            raise _refusal(self.path, f"cannot be read ({error})") from None
        return Progress(list(header["history"]), header["best_epoch"], best_weights)


def _name(problem: Problem, design: Design) -> dict[str, Any]:
    """By which a file says which run it holds."""
    others = {"reads_labels": design.reads_labels, "draw": design.draw}
    others["labels"] = int(problem.labelled.sum())
    return dict(json.loads(json.dumps(asdict(design.recipe) | others)))


def _restore_optimizer(
    optimizer: torch.optim.Optimizer, groups: dict[str, dict[str, Tensor]]
) -> None:
    state = {int(name.removeprefix("optimizer.")): group for name, group in groups.items()}
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    for number, group in state.items():  # torch's fused Adam trusts these shapes.
        shape = parameters[number].shape
        if _shapes(group) != {"step": (), "exp_avg": shape, "exp_avg_sq": shape}:
            raise ValueError("its optimiser does not fit the model")
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})


def _shapes(tensors: Mapping[str, Tensor]) -> dict[str, tuple[int, ...]]:
    return {name: tensor.shape for name, tensor in tensors.items()}


def _read_header(path: Path) -> dict[str, Any]:
    header, _ = read_archive(path, _KEY, FORMAT_VERSION)
    if header["version"] == 1:
        header["candidate"] = None
        header["identity"] |= {"metric": "accuracy", "class_weight": None, "patience": None}
        header["identity"] |= {f"recipe.{name}": value for name, value in PLAIN.items()}
        header["history"] = [
            {"val_score": each["val_accuracy"]} | each for each in header["history"]
        ]
        _check_history(header["history"], header["best_epoch"])
    if header["candidate"] is None:
        return header | {"search": 1}
    search = header.get("search", 2 if header.get("is_legacy", True) else 3)
    return header | {"search": search, "candidate": PLAIN | header["candidate"]}


def _check_history(history: list[dict[str, Any]], best_epoch: int | None) -> None:
    """For version 1, which has no checksum to vouch for it."""
    for epoch, record in enumerate(history):
        numbers = [record["loss"], record["weight"]]
        scores = [record[name] for name in _SCORES]
        if epoch == best_epoch or any(score is not None for score in scores):
            numbers += scores
        if record["epoch"] != epoch or not all(isinstance(n, int | float) for n in numbers):
            raise ValueError(f"its record of epoch {epoch} is damaged")
    if best_epoch is not None and check_int("best_epoch", best_epoch, 0) >= len(history):
        raise ValueError("its best epoch is not in its history")


def _read_groups(path: Path) -> dict[str, dict[str, Tensor]]:
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in read_archive(path, _KEY, FORMAT_VERSION)[1].items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = tensor
    return groups


def _refusal(path: Path, reason: str) -> ValueError:
    remedy = "Use another folder, or delete it to start again"
    return ValueError(f"The checkpoint {path} {reason}. {remedy}")
