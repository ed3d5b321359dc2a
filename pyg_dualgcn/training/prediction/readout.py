"""From a model's outputs to what a user reads, by what ``fit`` put in its metadata."""

import torch
from torch import Tensor

from pyg_dualgcn._backend.ops.backend import widest_float
from pyg_dualgcn._backend.warn import warn
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.tasks.calibration import Calibration, without_class_weight
from pyg_dualgcn.tasks.registry import task_of
from pyg_dualgcn.training.prediction.blend import Blend, first_model


class Readout:
    def __init__(self, model: DualGCN | Blend) -> None:
        self.metadata, self.task = model.metadata, task_of(model.metadata)
        self.first = first_model(model)

    def read(self, outputs: Tensor, output: str) -> Tensor:
        """What ``predict`` gives for this choice of ``output``."""
        if output == "predictions" or not self.task.has_probabilities:
            return self.predictions(outputs)
        if output == "probabilities":
            return self.task.activate(outputs)
        if self.metadata.get("is_calibrated") is False:
            warn(
                "There were too few held-out labels to calibrate this model, so its probabilities "
                "rank the nodes but may be far from how often they are right"
            )
        return self.calibrated(outputs)

    def calibrated(self, outputs: Tensor) -> Tensor:
        temperature = self.metadata.get("temperature", 1.0)
        calibration = Calibration(temperature, self.metadata.get("calibration_bias"))
        logits = without_class_weight(outputs, self.metadata.get("class_weight"))
        return self.task.activate(calibration.apply(logits))

    def predictions(self, outputs: Tensor) -> Tensor:
        if self.task.has_probabilities:
            return self.task.decide(self.task.activate(outputs), self.metadata.get("threshold"))
        target, values = self.metadata.get("target", {}), outputs.cpu().double()
        if isinstance(self.first, DualGCN):
            values = self.first.in_target_units(values)
        else:
            centre, spread = values.new_tensor(target["units"])
            values = values * spread + centre
        dtype = widest_float(outputs.device) if target.get("double") else torch.float32
        values = values.to(outputs.device, dtype)
        return values.squeeze(1) if target.get("flat") else values
