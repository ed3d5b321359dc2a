"""Checks of labels and masks."""

import torch
from torch import Tensor

from pyg_dualgcn.ops.backend import eager, is_compiled, is_traced
from pyg_dualgcn.ops.cache import Look


def check_labels(y: object, num_nodes: int) -> Tensor:
    """``y`` as one int64 class for each node. No label is read."""
    supported = "one integer class for each node, with -1 for unlabelled nodes"
    if not isinstance(y, Tensor):
        raise TypeError(f"'y' must be a Tensor of {supported} (got {type(y).__name__})")
    if y.is_floating_point() or y.is_complex():
        raise TypeError(
            f"'y' must hold {supported} (got {y.dtype}). Regression and soft targets are not "
            f"supported; convert class numbers with y.long()"
        )
    if y.shape not in ((num_nodes,), (num_nodes, 1)):
        raise ValueError(
            f"'y' must have shape [{num_nodes}], {supported} (got {list(y.shape)}). Multi-label "
            f"and graph-level targets are not supported; convert one-hot rows with y.argmax(1)"
        )
    return y.reshape(num_nodes).long()


def check_mask(name: str, mask: object, num_nodes: int) -> Tensor:
    """A boolean mask, from one or from node ids."""
    if not isinstance(mask, Tensor) or mask.dtype not in (torch.bool, torch.int64, torch.int32):
        kind = mask.dtype if isinstance(mask, Tensor) else type(mask).__name__
        raise TypeError(
            f"'{name}' must be a Tensor of booleans or node ids (got {kind}). Use .bool()"
        )
    if mask.dim() != 1 or (mask.dtype == torch.bool and mask.size(0) != num_nodes):
        raise ValueError(
            f"'{name}' must have shape [{num_nodes}] (got {list(mask.shape)}). Of several "
            f"splits, pick one with {name}[:, split]"
        )
    if mask.dtype == torch.bool:
        return mask
    selected = torch.zeros(num_nodes, dtype=torch.bool, device=mask.device)
    if not is_traced():
        for node in mask[(mask < 0) | (mask >= num_nodes)][:1].tolist():
            raise ValueError(f"'{name}' has node id {node}. Use ids from 0 to {num_nodes - 1}")
        if len(mask) == num_nodes > 2 and mask.max() <= 1:
            raise TypeError(f"'{name}' holds only 0 and 1, as {mask.dtype}. Use {name}.bool()")
    return selected.index_fill(0, mask.long(), True)


def check_classes(labels: Tensor, num_classes: int) -> None:
    for node in ((labels < -1) | (labels >= num_classes)).nonzero()[:1, 0].tolist():
        raise ValueError(
            f"'y' has label {int(labels[node])} at node {node}. Number the classes from 0 to "
            f"{num_classes - 1}, and mark unlabelled nodes with -1"
        )


def supervised_labels(
    y: Tensor, mask: Tensor, num_nodes: int, num_classes: int
) -> tuple[Tensor, int | None]:
    """The labels under ``mask`` with -1 elsewhere, and how many there are if that can be known."""
    if not is_traced():
        return _checked_labels(y, mask, num_nodes, num_classes)
    labels = _select(y, mask, num_nodes)
    if is_compiled():
        labels = labels + _check_compiled(labels, num_classes)
    return labels, None


def _select(y: Tensor, mask: Tensor, num_nodes: int) -> Tensor:
    return torch.where(check_mask("mask", mask, num_nodes), check_labels(y, num_nodes), -1)


def _count(labels: Tensor, num_classes: int) -> int:
    check_classes(labels, num_classes)
    count = int((labels >= 0).sum())
    if count == 0:
        raise ValueError(
            "'mask' selects no labelled node. Pass a train_mask with at least one node whose "
            "label is not -1"
        )
    return count


@eager
def _checked_labels(
    y: Tensor, mask: Tensor, num_nodes: int, num_classes: int
) -> tuple[Tensor, int]:
    def build() -> tuple[Tensor, int]:
        labels = _select(y, mask, num_nodes)
        return labels, _count(labels, num_classes)

    if not (isinstance(y, Tensor) and isinstance(mask, Tensor)):
        return build()
    return Look(training=torch.is_grad_enabled()).cached(
        ("labels", num_nodes, num_classes), [y, mask], build
    )


@torch.library.custom_op("pyg_dualgcn::check_labels", mutates_args=())
def _check_compiled(labels: Tensor, num_classes: int) -> Tensor:
    _count(labels, num_classes)
    return labels.new_zeros(())


_check_compiled.register_fake(lambda labels, _: labels.new_zeros(()))
