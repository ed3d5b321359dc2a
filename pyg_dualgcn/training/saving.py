"""A model in one safetensors file, with its description as JSON."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn import Module

from pyg_dualgcn._backend.archive import FAULTS, read_archive, write_archive
from pyg_dualgcn._backend.arguments import check_choice
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.training.candidates.registry import predictor_of, rebuilt
from pyg_dualgcn.training.network.build import rebuild
from pyg_dualgcn.training.prediction.blend import Blend, as_model
from pyg_dualgcn.training.prediction.typed import TypedBlend
from pyg_dualgcn.training.recipe import PLAIN
from pyg_dualgcn.training.result import FitResult
from pyg_dualgcn.transforms.paths import Summarizer

FORMAT_VERSION = 3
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
        members = [predictor_of(member).description() for member in model.models]
        header |= {"members": members, "shares": model.shares, "graph": model.graph}
        if isinstance(model, TypedBlend):
            header["summarizer"] = model.summarizer.describe()
    else:
        header |= predictor_of(model).description()
    write_archive(_file(path), _KEY, FORMAT_VERSION, header, model.state_dict())


def load(path: str | os.PathLike[str], *, conv: Callable[[int, int], Module] | None = None) -> Any:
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
        models = [_build(each, len(tensors), conv) for each in header.get("members", [header])]
        model = models[0]
        if "summarizer" in header:
            summarizer = Summarizer.from_description(header["summarizer"])
            model = TypedBlend(models, header["shares"], summarizer)
        elif "members" in header:
            model = Blend(models, header["shares"], header["graph"])
        model.load_state_dict(tensors, assign=True)
        model.metadata = header["metadata"]
    except FAULTS as error:
        raise ValueError(f"{file} cannot be read as a pyg_dualgcn model: {error}") from None
    return model.eval()


def _build(
    description: dict[str, Any], num_tensors: int, conv: Callable[[int, int], Module] | None
) -> Any:
    if description.get("kind", "network") != "network":  # Before version 3, all were.
        return rebuilt(description)
    if description["arguments"]["num_layers"] > num_tensors:
        raise ValueError("it has fewer tensors than layers")
    return rebuild(description, conv)


def _migrated(header: dict[str, Any]) -> dict[str, Any]:
    recipe = header["metadata"].get("recipe")
    if header["version"] < 3 and isinstance(recipe, dict) and "second_graph" in recipe:
        header["metadata"]["recipe"] = PLAIN | recipe  # Those versions had fewer settings.
    if header["version"] > 1:
        return header
    check_choice("undirected", header["arguments"]["undirected"], (True, False, None))
    return header | {"conv": None, "inputs": []}


def _file(path: str | os.PathLike[str]) -> Path:
    path = Path(path)
    return path if path.suffix == ".safetensors" or path.is_file() else path / FILE_NAME
