"""The DualGCN loss and the schedule of its weight."""

import math
from functools import partial

import torch.nn.functional as F
from torch import Tensor

from pyg_dualgcn.arguments import check_float, check_share
from pyg_dualgcn.nn.labels import supervised_labels
from pyg_dualgcn.nn.output import DualOutput
from pyg_dualgcn.ops.backend import compute_dtype, has_kernels
from pyg_dualgcn.ops.loss import LossTerms, fused_loss

_BALANCE_ROUNDS = 3


def ramp_up(epoch: float, length: float = 120, maximum: float = 1.0) -> float:
    r"""The weight :math:`\lambda(t) = \lambda_\max \exp(-5 (1 - t / \text{length})^2)`, which
    stays at ``maximum`` from epoch ``length`` on."""
    epoch, length = check_float("epoch", epoch), check_float("length", length)
    remaining = 1 - epoch / length if epoch < length else 0.0
    return check_float("maximum", maximum) * math.exp(-5 * remaining**2)


def dual_loss(
    output: DualOutput,
    y: Tensor,
    mask: Tensor,
    weight: float | Tensor,
    *,
    supervise_both: bool = False,
    temperature: float | None = None,
    prior: Tensor | None = None,
    prior_strength: float = 1.0,
) -> Tensor:
    r"""Cross-entropy on the labelled nodes, plus the branches' disagreement on all nodes:

    .. math::
        \frac{1}{|L|} \sum_{i \in L} -\ln \hat{Z}^\text{local}_{i, y_i}
        + \frac{\lambda}{N} \sum_i \lVert \hat{Z}^\text{local}_i - \hat{Z}^\text{ppmi}_i \rVert^2,

    where :math:`\hat{Z}` is a branch's softmax.

    Args:
        output: The logits of both branches.
        y: A class for each node, or ``-1`` for none.
        mask: The nodes whose labels may be used, as booleans or as ids.
        weight: :math:`\lambda`, usually :func:`ramp_up` of the epoch.
        supervise_both: Average the cross-entropy over both branches.
        temperature: Pull both branches towards a constant target instead of each other: their
            mean prediction to the power ``1 / temperature``, renormalised.
        prior: Class shares that the target is rescaled towards, so that no class swallows the
            rest. Needs ``temperature``.
        prior_strength: How far the shares move towards ``prior``, from 0 to 1.
    """
    local, ppmi = _check_output(output)
    if not isinstance(weight, Tensor):
        weight = check_float("weight", weight)
    if temperature is not None:
        temperature = check_float("temperature", temperature, positive=True)
    if prior is not None and (temperature is None or prior.shape != local.shape[1:]):
        raise ValueError(
            f"'prior' needs a 'temperature' and one share for each of {local.size(1)} classes "
            f"(got temperature={temperature} and shape {list(prior.shape)})"
        )
    labels, count = supervised_labels(y, mask, *local.shape)
    target = (
        None
        if temperature is None
        else partial(_sharpen, temperature, prior, check_share("prior_strength", prior_strength))
    )

    def formula(local: Tensor, ppmi: Tensor) -> Tensor:
        supervised = F.cross_entropy(local, labels, ignore_index=-1)
        if supervise_both:
            supervised = (supervised + F.cross_entropy(ppmi, labels, ignore_index=-1)) / 2
        p, q = local.t().softmax(0), ppmi.t().softmax(0)
        if target is None:
            distance = (p - q).square()
        else:
            goal = target(p.detach(), q.detach())
            distance = ((p - goal).square() + (q - goal).square()) / 2
        return supervised + weight * distance.sum(0).mean()

    if isinstance(weight, Tensor) or count is None or not has_kernels(local.device, local.dtype):
        return formula(local, ppmi)
    factors = (0.5 / count, 0.5 / count) if supervise_both else (1 / count, 0.0)
    distance_factor = weight / local.size(0) / (1 if target is None else 2)
    return fused_loss(local, ppmi, LossTerms(labels, *factors, distance_factor, target, formula))


def _sharpen(
    temperature: float, prior: Tensor | None, strength: float, p: Tensor, q: Tensor
) -> Tensor:
    """The consistency target. Classes run along the first axis."""
    mean = p + q
    # The floor keeps every class within reach of the rescaling.
    target = ((mean / mean.amax(0)).log() / temperature).clamp(min=-30).exp()
    target = target / target.sum(0)
    if prior is not None:
        shares = prior**strength * target.sum(1) ** (1 - strength)
        for _ in range(_BALANCE_ROUNDS):
            target = target * (shares / target.sum(1).clamp(min=1e-20)).unsqueeze(1)
            target = target / target.sum(0)
    return target


def _check_output(output: DualOutput) -> tuple[Tensor, Tensor]:
    if not isinstance(output, tuple | list) or len(output) != 2:
        raise TypeError(
            f"'output' must be the two logits that DualGCN returns (got {type(output).__name__})"
        )
    local, ppmi = output
    if local.dim() != 2 or local.shape != ppmi.shape or local.device != ppmi.device:
        raise ValueError(
            f"'output' must hold two [num_nodes, num_classes] tensors on one device (got "
            f"{list(local.shape)} and {list(ppmi.shape)})"
        )
    dtype = compute_dtype(local.dtype)
    return local.to(dtype), ppmi.to(dtype)
