"""The papers' equations: the layers in ``conv``, the model in ``dualgcn``, and ``losses``."""

from pyg_dualgcn.nn.conv import GCNConv, PPMIConv
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.nn.losses import dual_loss, ramp_up
from pyg_dualgcn.nn.output import DualOutput

__all__ = ["DualGCN", "DualOutput", "GCNConv", "PPMIConv", "dual_loss", "ramp_up"]
