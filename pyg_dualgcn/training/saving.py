"""A model in one safetensors file, with its description as JSON."""

import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch.nn import Module

from pyg_dualgcn._backend.archive import FAULTS, read_archive, write_archive
from pyg_dualgcn._backend.arguments import check_choice
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.tasks.registry import task_of
from pyg_dualgcn.training.candidates.registry import predictor_of, rebuilt
from pyg_dualgcn.training.network.build import rebuild
from pyg_dualgcn.training.prediction.pipeline import Pipeline, units_of
from pyg_dualgcn.training.prediction.readout import Readout
from pyg_dualgcn.training.prediction.training_graph import TrainingGraph
from pyg_dualgcn.training.recipe import PLAIN, ppmi_settings
from pyg_dualgcn.training.result import FitResult
from pyg_dualgcn.transforms.paths import Summarizer

FORMAT_VERSION = 4
FILE_NAME = "model.safetensors"

_KEY = "pyg_dualgcn.model"


def save(model: DualGCN | Pipeline | FitResult, path: str | os.PathLike[str]) -> None:
    """Write a model and its ``metadata``, which may be of any size, atomically.

    Args:
        model: A model, or the result of :func:`fit`.
        path: A ``.safetensors`` file, or a folder to put ``model.safetensors`` in.
    """
    pipeline = Pipeline.of(model)
    if any(isinstance(each, torch.nn.UninitializedParameter) for each in pipeline.parameters()):
        raise ValueError("A model with in_channels=-1 has no weights yet. Call it once first")
    header = {
        "metadata": pipeline.metadata,
        "members": [predictor_of(member).description() for member in pipeline.members],
        "shares": pipeline.shares,
        "summarizer": pipeline.summarizer and pipeline.summarizer.describe(),
    }
    if pipeline.shares is not None or pipeline.first.fitted is not None:
        header |= {"trained_on": asdict(pipeline.trained_on), "readout": asdict(pipeline.readout)}
    write_archive(_file(path), _KEY, FORMAT_VERSION, header, _stored(pipeline).state_dict())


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
        header = _migrated(header) if header["version"] < 4 else header
        models = [_build(each, len(tensors), conv) for each in header["members"]]
        summarizer = header["summarizer"] and Summarizer.from_description(header["summarizer"])
        pipeline = Pipeline(models, header["shares"], summarizer)
        _stored(pipeline).load_state_dict(tensors, assign=True)
        pipeline.metadata = pipeline.first.metadata = header["metadata"]
        if "readout" not in header:  # It is from the user's own loop.
            return pipeline.first.eval()
        pipeline.trained_on = TrainingGraph(**header["trained_on"])
        pipeline.readout = Readout(**header["readout"])
        if header["version"] < 4 and isinstance(pipeline.first, DualGCN):
            pipeline.readout.units = units_of(pipeline.first)
        return pipeline.as_model()
    except FAULTS as error:
        raise ValueError(f"{file} cannot be read as a pyg_dualgcn model: {error}") from None


def _stored(pipeline: Pipeline) -> Module:
    """A file's tensors have the names that they have in the user's model."""
    return pipeline.members[0] if pipeline.shares is None else pipeline


def _build(
    description: dict[str, Any], num_tensors: int, conv: Callable[[int, int], Module] | None
) -> Any:
    if description.get("kind", "network") != "network":  # Before version 3, all were.
        return rebuilt(description)
    if description["arguments"]["num_layers"] > num_tensors:
        raise ValueError("it has fewer tensors than layers")
    return rebuild(description, conv)


def _migrated(header: dict[str, Any]) -> dict[str, Any]:
    """Up to version 3, the metadata held all that ``fit`` learnt beside the weights."""
    version, old = header["version"], header["metadata"]
    if version == 1:
        check_choice("undirected", header["arguments"]["undirected"], (True, False, None))
        header |= {"conv": None, "inputs": []}
    header = {"members": [header], "shares": None, "summarizer": None} | header
    if not (isinstance(old.get("recipe"), dict) and "second_graph" in old["recipe"]):
        return header
    if version < 3:
        old["recipe"] = PLAIN | old["recipe"]  # Those versions had fewer settings.
    if (first := header["members"][0]).get("kind", "network") == "network":
        first["arguments"]["ppmi"] = ppmi_settings(old["recipe"], old.get("seed", 0))

    target, nodes = old.get("target", {}), old.get("training_graph", {"edges": header.get("graph")})
    names = "threshold", "class_weight", "temperature", "is_calibrated", "acceptance"
    header["readout"] = {name: old[name] for name in names if name in old} | {
        "task_name": task_of(old).name,
        "bias": old.get("calibration_bias"),
        "units": target.get("units"),
        "is_flat": target.get("flat", False),
        "is_double": target.get("double", False),
    }
    header["trained_on"] = {
        "has_features": "node_ids" not in old and nodes.get("features", True) is not None,
        "has_edge_attr": old.get("use_edge_attr", False),
        "has_edge_weight": bool(old.get("has_edge_weight", old.get("columns", {}).get("weight"))),
        "weight_unit": old.get("weight_unit"),
        "num_nodes": nodes["edges"] and int(nodes["edges"].split()[0]),
        "ids": nodes.get("ids"),
        "edge_checksum": nodes["edges"],
        "feature_checksum": nodes.get("features"),
    }
    return header


def _file(path: str | os.PathLike[str]) -> Path:
    path = Path(path)
    return path if path.suffix == ".safetensors" or path.is_file() else path / FILE_NAME
