"""``data.ppmi_checksum``: which edges and settings the stored PPMI graph came from.

It is a hash of the edges and of any features that were read, then the settings as JSON. PyG
carries a string unchanged through its transforms and samplers, and a batch has a list of them. It
is stored with pre-transformed data, so a change to it is a change of format.
"""

import json
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.kernels.ppmi.checksum import add_edge_codes
from pyg_dualgcn._backend.ops.backend import as_array
from pyg_dualgcn._backend.ops.edges import MAX_NODES, read_edges
from pyg_dualgcn._backend.ops.features import checked_entries
from pyg_dualgcn.transforms.ppmi.likeness import required_features
from pyg_dualgcn.transforms.ppmi.options import PPMIOptions


def checksums(
    edge_index: Tensor,
    weight: Tensor | None,
    ptr: list[int],
    options: PPMIOptions,
    x: Tensor | None = None,
) -> list[str]:
    """One for each graph, whose nodes run from one entry of ``ptr`` to the next."""
    settings = json.dumps(options.changes())
    return [f"{each} {settings}" for each in input_hashes(edge_index, weight, ptr, x)]


def reads_features(checksum: str) -> bool:
    return "feature_neighbors" in checksum


def input_hashes(
    edge_index: Tensor, weight: Tensor | None, ptr: list[int], x: Tensor | None
) -> list[str]:
    codes = _codes(edge_index, weight, ptr[-1], torch.float32)
    if x is not None:
        entries = checked_entries(required_features(x, ptr[-1]).to_sparse())
        # An edge's code is of the difference between its ends, which here is the column.
        as_edges = torch.stack([entries.rows + entries.cols, entries.rows])
        codes = np.hstack([codes, _codes(as_edges, entries.values, ptr[-1], torch.float32)])
    return [blake2b(codes[a:b].tobytes(), digest_size=8).hexdigest() for a, b in pairwise(ptr)]


def as_tuple(stored: Any) -> tuple[str, ...]:
    """A batch of batches has lists within a list."""
    return (stored,) if isinstance(stored, str) else tuple(c for s in stored for c in as_tuple(s))


def settings_in(stored: tuple[str, ...]) -> PPMIOptions:
    first, *others = {checksum.partition(" ")[2] for checksum in stored}
    if others:
        raise ValueError(
            f"The batch's edges have changed, and its graphs have different PPMI settings, such as "
            f"{first} and {others[0]}. Apply one PPMITransform to the batch"
        )
    return PPMIOptions(**json.loads(first))


def check_first_version(
    stored: Tensor, edge_index: Tensor, weight: Tensor | None, ppmi_index: Tensor, num_nodes: int
) -> None:
    """Version 1 has no settings. It is each node's codes of the PPMI edges, then of the others."""
    is_link = edge_index[0] != edge_index[1]
    links = edge_index[:, is_link], None if weight is None else weight[is_link]
    ppmi_index, _ = read_edges(ppmi_index, None, MAX_NODES, "ppmi_")
    if len(stored) == num_nodes and (ppmi_index < num_nodes).all():
        ppmi_codes = _codes(ppmi_index, None, num_nodes, torch.bfloat16)[:, :1]
        codes = np.hstack([ppmi_codes, _codes(*links, num_nodes, torch.bfloat16)])
        if np.array_equal(codes, as_array(stored)[:, [0, 2, 3]]):
            return
    raise ValueError(
        "The edges of 'data' have changed since it got its PPMI graph, from a version of "
        "PPMITransform that did not record its settings. Apply PPMITransform again, before or "
        "after the step that changes them"
    )


def _codes(edge_index: Tensor, weight: Tensor | None, num_nodes: int, dtype: torch.dtype) -> Array:
    weight = torch.ones(edge_index.size(1), device="cpu") if weight is None else weight.detach()
    bits = weight.float().to(dtype).view(torch.int32 if dtype == torch.float32 else torch.int16)
    codes = np.zeros((num_nodes, 2), np.int64)
    add_edge_codes(as_array(edge_index[0]), as_array(edge_index[1]), as_array(bits.int()), codes)
    return codes
