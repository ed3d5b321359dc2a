"""A model in one safetensors file, with its description as JSON in the file's header."""

import json
import os
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save as serialize

from pyg_dualgcn.files import atomic
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.train.fit import FitResult

FORMAT_VERSION = 1
FILE_NAME = "model.safetensors"

_KEY = "pyg_dualgcn.model"


def save(model: DualGCN | FitResult, path: str | os.PathLike[str]) -> None:
    """Write a model and its ``metadata``, atomically.

    Args:
        model: A model, or the result of :func:`fit`.
        path: A ``.safetensors`` file, or a folder to put ``model.safetensors`` in.
    """
    model = model.model if isinstance(model, FitResult) else model
    if not isinstance(model, DualGCN):
        raise TypeError(f"'model' must be a DualGCN or a FitResult (got {type(model).__name__})")
    if any(isinstance(each, torch.nn.UninitializedParameter) for each in model.parameters()):
        raise ValueError("A model with in_channels=-1 has no weights yet. Call it once first")
    arguments = model.arguments()
    header = {"version": FORMAT_VERSION, "arguments": arguments, "metadata": model.metadata}
    if not model.ppmi_convs:
        header["conv"] = type(model.convs[0]).__name__
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    with atomic(_file(path)) as partial:
        partial.write_bytes(serialize(tensors, {_KEY: json.dumps(header)}))


def load(
    path: str | os.PathLike[str], *, conv: Callable[[int, int], torch.nn.Module] | None = None
) -> DualGCN:
    """The model that :func:`save` wrote, on the CPU and in evaluation mode. No code is run."""
    file = _file(path)
    if not file.is_file():
        raise FileNotFoundError(f"There is no saved model at {file}")
    try:
        with safe_open(file, "pt") as stored:
            header = json.loads((stored.metadata() or {})[_KEY])
            if header["version"] != FORMAT_VERSION:
                raise ValueError(f"format version {header['version']} needs a newer release")
            tensors = {name: stored.get_tensor(name).clone() for name in stored.keys()}  # noqa: SIM118
        if header["arguments"]["num_layers"] > len(tensors):
            raise ValueError("it has fewer tensors than layers")
        if ("conv" in header) != (conv is not None):
            raise ValueError("pass the conv= that it was built with")
        with torch.device("meta"):  # Allocates nothing, and draws no random numbers.
            model = DualGCN(**header["arguments"], conv=conv)
        model.load_state_dict(tensors, assign=True)
        model.metadata = header["metadata"]
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{file} cannot be read as a pyg_dualgcn model: {error}") from None
    return model.eval()


def _file(path: str | os.PathLike[str]) -> Path:
    path = Path(path)
    return path if path.suffix == ".safetensors" or path.is_file() else path / FILE_NAME
