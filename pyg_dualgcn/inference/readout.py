"""From a model's outputs to what a user reads, by what ``fit`` put in its metadata."""

import torch
from torch import Tensor

from pyg_dualgcn.inference.blend import Blend, first_model
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.ops.backend import widest_float
from pyg_dualgcn.tasks.calibration import without_class_weight
from pyg_dualgcn.tasks.registry import task_of


class Readout:
    def __init__(self, model: DualGCN | Blend) -> None:
        self.metadata, self.task = model.metadata, task_of(model.metadata)
        self.first = first_model(model)

    def calibrated(self, outputs: Tensor) -> Tensor:
        logits = without_class_weight(outputs, self.metadata.get("class_weight"))
        return self.task.activate(logits / self.metadata.get("temperature", 1.0))

    def predictions(self, outputs: Tensor) -> Tensor:
        if self.task.has_probabilities:
            return self.task.decide(self.task.activate(outputs), self.metadata.get("threshold"))
        target = self.metadata.get("target", {})
        dtype = widest_float(outputs.device) if target.get("double") else torch.float32
        values = self.first.in_target_units(outputs.cpu().double()).to(outputs.device, dtype)
        return values.squeeze(1) if target.get("flat") else values
