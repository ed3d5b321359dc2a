"""A model in one safetensors file, with its description as JSON."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from pyg_dualgcn.archive import FAULTS, read_archive, write_archive
from pyg_dualgcn.arguments import check_choice
from pyg_dualgcn.inference.blend import Blend, as_model
from pyg_dualgcn.inputs.steps import STEPS
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.recipe import PLAIN
from pyg_dualgcn.train.result import FitResult

FORMAT_VERSION = 2
FILE_NAME = "model.safetensors"

_KEY = "pyg_dualgcn.model"


def save(model: DualGCN | Blend | FitResult, path: str | os.PathLike[str]) -> None:
    """Write a model and its ``metadata``, which may be of any size, atomically.

    Args:
        model: A model, or the result of :func:`fit`.
        path: A ``.safetensors`` file, or a folder to put ``model.safetensors`` in.
    """
    model = as_model(model)
    if any(isinstance(each, torch.nn.UninitializedParameter) for each in model.parameters()):
        raise ValueError("A model with in_channels=-1 has no weights yet. Call it once first")
    header: dict[str, Any] = {"metadata": model.metadata}
    if isinstance(model, Blend):
        members = list(map(_describe, model.models))
        header |= {"members": members, "shares": model.shares, "graph": model.graph}
    else:
        header |= _describe(model)
    write_archive(_file(path), _KEY, FORMAT_VERSION, header, model.state_dict())


def load(
    path: str | os.PathLike[str], *, conv: Callable[[int, int], torch.nn.Module] | None = None
) -> Any:
    """The model that :func:`save` wrote, on the CPU and in evaluation mode.

    Args:
        path: What was given to :func:`save`.
        conv: The ``conv`` that the model was built with, if any. A file holds no code.
    """
    file = _file(path)
    if not file.is_file():
        raise FileNotFoundError(f"There is no saved model at {file}")
    try:
        header, tensors = read_archive(file, _KEY, FORMAT_VERSION)
        header = _migrated(header)
        descriptions = header.get("members", [header])
        if sum(each["arguments"]["num_layers"] for each in descriptions) > len(tensors):
            raise ValueError("it has fewer tensors than layers")
        models = [_build(description, conv) for description in descriptions]
        model = (
            Blend(models, header["shares"], header["graph"]) if "members" in header else models[0]
        )
        model.load_state_dict(tensors, assign=True)
        model.metadata = header["metadata"]
    except FAULTS as error:
        raise ValueError(f"{file} cannot be read as a pyg_dualgcn model: {error}") from None
    return model.eval()


def _describe(model: DualGCN) -> dict[str, Any]:
    return {
        "arguments": model.arguments(),
        "conv": None if model.ppmi_convs else type(model.convs[0]).__name__,
        "inputs": [[type(step).__name__, step.lin.in_channels] for step in model.input_steps()],
    }


def _build(
    description: dict[str, Any], conv: Callable[[int, int], torch.nn.Module] | None
) -> DualGCN:
    if description["conv"] is not None and conv is None:
        raise ValueError(f"its layers are {description['conv']}. Pass the conv= that made them")
    if conv is not None:  # Its layers may hold more than their state, so they are built for real.
        with torch.random.fork_rng([]):
            return DualGCN(**description["arguments"], conv=conv)
    with torch.device("meta"):  # Allocates nothing, and draws no random numbers.
        model = DualGCN(**description["arguments"])
        if model.trunk is not None:
            for name, width in description["inputs"]:
                model.trunk.inputs.append(STEPS[name](width, model.hidden_channels))
    return model


def _migrated(header: dict[str, Any]) -> dict[str, Any]:
    if header["version"] == FORMAT_VERSION:
        return header
    check_choice("undirected", header["arguments"]["undirected"], (True, False, None))
    if isinstance(recipe := header["metadata"].get("recipe"), dict) and "second_graph" in recipe:
        recipe.update(PLAIN)
    return header | {"conv": None, "inputs": []}


def _file(path: str | os.PathLike[str]) -> Path:
    path = Path(path)
    return path if path.suffix == ".safetensors" or path.is_file() else path / FILE_NAME
