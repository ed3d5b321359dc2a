"""The DualGCN loss and the schedule of its weight. Equation numbers are those of the paper."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_dualgcn._backend.arguments import check_float, check_share
from pyg_dualgcn._backend.ops.backend import compute_dtype, has_kernels
from pyg_dualgcn._backend.ops.loss import LossTerms, fused_loss
from pyg_dualgcn.nn.output import DualOutput
from pyg_dualgcn.tasks.base import Task
from pyg_dualgcn.tasks.registry import task_named
from pyg_dualgcn.tasks.supervised import supervised_targets

_BALANCE_ROUNDS = 3


def cross_entropy(logits: Tensor, y: Tensor, class_weight: Tensor | None = None) -> Tensor:
    """Equation 11, over the nodes whose label is not -1."""
    return F.cross_entropy(logits, y, class_weight, ignore_index=-1)


def squared_distance(p: Tensor, q: Tensor) -> Tensor:
    """Equation 12, over all nodes. Both are softmaxes from ``_softmax``."""
    return (p - q).square().sum(0).mean()


def _softmax(logits: Tensor) -> Tensor:
    """As ``[classes, nodes]``, which over few classes is several times quicker."""
    return logits.t().softmax(0)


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
    task: str | Task = "classification",
    class_weight: Tensor | Sequence[float] | str | None = None,
) -> Tensor:
    r"""The loss on the labelled nodes, plus the branches' disagreement on all nodes:

    .. math::
        \frac{1}{|L|} \sum_{i \in L} -\ln \hat{Z}^\text{local}_{i, y_i}
        + \frac{\lambda}{N} \sum_i \lVert \hat{Z}^\text{local}_i - \hat{Z}^\text{ppmi}_i \rVert^2,

    where :math:`\hat{Z}` is a branch's softmax. For ``"multilabel"`` the loss is the binary
    cross-entropy and :math:`\hat{Z}` the sigmoid. For ``"regression"`` they are the squared error
    and the output itself. In these two, both terms are means over the outputs too.

    Args:
        output: The logits of both branches.
        y: The targets, as :func:`fit` takes them.
        mask: The nodes whose labels may be used, as booleans or as ids. If it has none, as a
            mini-batch may, only the second term is left.
        weight: :math:`\lambda`, usually :func:`ramp_up` of the epoch.
        supervise_both: Average the loss over both branches.
        temperature: Pull both branches towards a constant target instead of each other: their
            mean prediction to the power ``1 / temperature``, renormalised. For classes only.
        prior: Class shares that the target is rescaled towards, so that no class swallows the
            rest. Needs ``temperature``.
        prior_strength: How far the shares move towards ``prior``, from 0 to 1.
        task: ``"classification"``, ``"multilabel"`` or ``"regression"``.
        class_weight: A weight for each class, or for each label's positive examples, or
            ``"balanced"``.
    """
    kind, (local, ppmi) = task_named(task), _check_output(output)
    if not isinstance(weight, Tensor):
        weight = check_float("weight", weight)
    target = _consistency_target(kind, local, temperature, prior, prior_strength)
    if kind.is_single_label and isinstance(y, Tensor) and y.is_floating_point():
        raise TypeError(
            f"'y' must hold integer classes (got {y.dtype}). Regression needs task='regression' "
            f"and multi-label targets task='multilabel'; convert class numbers with y.long()"
        )
    targets, count = supervised_targets(kind, y, mask, local.shape)
    weights = _class_weights(kind, class_weight, targets, local) if count != 0 else None
    supervise = cross_entropy if kind.is_single_label else kind.loss

    def formula(local: Tensor, ppmi: Tensor) -> Tensor:
        supervised = supervise(local, targets, weights)
        if supervise_both:
            supervised = (supervised + supervise(ppmi, targets, weights)) / 2
        if not count:  # Then there may be no label, and the mean of nothing is NaN.
            supervised = supervised.where(kind.known(targets).any(), 0)
        if target is None:
            return supervised + weight * _disagreement(kind, local, ppmi)
        p, q = _softmax(local), _softmax(ppmi)
        goal = target(p.detach(), q.detach())
        return supervised + weight * (squared_distance(p, goal) + squared_distance(q, goal)) / 2

    is_plain = kind.is_single_label and weights is None and has_kernels(local.device, local.dtype)
    if isinstance(weight, Tensor) or not count or not is_plain:
        return formula(local, ppmi)
    factors = (0.5 / count, 0.5 / count) if supervise_both else (1 / count, 0.0)
    distance_factor = weight / local.size(0) / (1 if target is None else 2)
    return fused_loss(local, ppmi, LossTerms(targets, *factors, distance_factor, target, formula))


def consistency(output: DualOutput, task: str) -> Tensor:
    """The second term of :func:`dual_loss` alone."""
    kind, (local, ppmi) = task_named(task), _check_output(output)
    formula = partial(_disagreement, kind)
    if not (kind.is_single_label and has_kernels(local.device, local.dtype) and len(local)):
        return formula(local, ppmi)
    no_labels = torch.full((len(local),), -1, device="cpu")
    return fused_loss(local, ppmi, LossTerms(no_labels, 0.0, 0.0, 1 / len(local), None, formula))


def _disagreement(task: Task, local: Tensor, ppmi: Tensor) -> Tensor:
    if task.is_single_label:
        return squared_distance(_softmax(local), _softmax(ppmi))
    return F.mse_loss(task.activate(local), task.activate(ppmi))


def _class_weights(task: Task, given: object, targets: Tensor, outputs: Tensor) -> Tensor | None:
    if given is None:
        return None
    # Checking a tensor's values would make a GPU wait.
    if task.has_probabilities and isinstance(given, Tensor) and given.shape == outputs.shape[1:]:
        return given.to(outputs)
    return task.class_weights(given, targets, outputs.size(1)).to(outputs)


def _consistency_target(
    task: Task, outputs: Tensor, temperature: float | None, prior: Tensor | None, strength: float
) -> Callable[[Tensor, Tensor], Tensor] | None:
    if prior is not None and (temperature is None or prior.shape != outputs.shape[1:]):
        raise ValueError(
            f"'prior' needs a 'temperature' and one share for each of {outputs.size(1)} classes "
            f"(got temperature={temperature} and shape {list(prior.shape)})"
        )
    if temperature is None:
        return None
    if not task.is_single_label:
        raise ValueError(f"'temperature' sharpens a softmax, which task={task.name!r} lacks")
    temperature = check_float("temperature", temperature, positive=True)
    return partial(_sharpen, temperature, prior, check_share("prior_strength", strength))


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
    if not isinstance(output, (tuple, list)) or len(output) != 2:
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
    if local.dtype == ppmi.dtype == dtype:  # Asking is cheaper than the calls.
        return local, ppmi
    return local.to(dtype), ppmi.to(dtype)
