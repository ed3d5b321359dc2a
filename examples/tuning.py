"""A search with Optuna that prunes poor trials and logs to TensorBoard: ``tuning.py [FOLDER]``.

It needs ``pip install optuna tensorboard``. See the curves with ``tensorboard --logdir FOLDER``.
"""

import sys
from pathlib import Path

import optuna
import torch
from torch.utils.tensorboard import SummaryWriter
from torch_geometric.data import Data
from torch_geometric.utils import stochastic_blockmodel_graph

from pyg_dualgcn import Recipe, fit


def communities() -> Data:
    torch.manual_seed(0)
    y = torch.arange(4).repeat_interleave(100)
    edge_index = stochastic_blockmodel_graph([100] * 4, 0.005 + 0.04 * torch.eye(4))
    return Data(torch.eye(4, 16)[y] + torch.randn(400, 16), edge_index, y=y)


def main(folder: Path = Path("run/tuning"), trials: int = 12) -> optuna.Study:
    data = communities()

    def objective(trial: optuna.Trial) -> float:
        rate = trial.suggest_float("learning_rate", 1e-5, 0.1, log=True)
        recipe = Recipe(hops=None, epochs=60, learning_rate=rate)  # Fixed hops train one model.
        with SummaryWriter(folder / f"trial-{trial.number}") as writer:

            def on_epoch(record: dict) -> None:
                for name in ("loss", "val_score"):
                    writer.add_scalar(name, record[name], record["epoch"])
                trial.report(record["val_score"], record["epoch"])
                if trial.should_prune():
                    raise optuna.TrialPruned  # To keep the model so far, return True instead.

            result = fit(data, recipe, callback=on_epoch, patience=20, progress=False)
        return result.val_scores[result.metric]

    pruner = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=10)
    sampler = optuna.samplers.RandomSampler(seed=0)
    study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
    study.optimize(objective, trials)
    print(f"Validation accuracy {study.best_value:.1%} with {study.best_params}")
    return study


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:2]))
