"""The work around a model.

``evaluation`` scores it beside baselines, ``labelling`` suggests, audits and explains labels, and
``report`` draws the pages.
"""

from pyg_dualgcn.tools.evaluation.label_nodes import label_nodes
from pyg_dualgcn.tools.evaluation.run import Run
from pyg_dualgcn.tools.labelling.audit import audit_labels
from pyg_dualgcn.tools.labelling.explain import explain
from pyg_dualgcn.tools.labelling.suggest import suggest_labels

__all__ = ["Run", "audit_labels", "explain", "label_nodes", "suggest_labels"]
