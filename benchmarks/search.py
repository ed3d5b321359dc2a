"""Search a Planetoid graph's recipe with Optuna. The test mask and its labels are removed first.

python -m benchmarks.search Cora --minutes 12
"""

import argparse
import copy
import statistics

import optuna
import torch

from benchmarks.graphs import PLANETOID, load
from benchmarks.results import write
from pyg_dualgcn import Recipe, fit

FINALISTS, FINAL_SEEDS = 4, range(1100, 1104)  # The reported runs use seeds from 0.


def suggest(trial: optuna.Trial, name: str) -> Recipe:
    large = name == "PubMed"
    return Recipe(
        hidden_channels=trial.suggest_categorical("hidden", [16, 32] if large else [32, 64]),
        hops=(trial.suggest_int("local_hops", 2, 12), trial.suggest_int("ppmi_hops", 1, 4)),
        dropout=trial.suggest_float("dropout", 0, 0.8, step=0.1),
        input_dropout=trial.suggest_float("input_dropout", 0, 0.8, step=0.1),
        node_dropout=trial.suggest_float("node_dropout", 0.2, 0.8, step=0.1),
        feature_scaling=trial.suggest_categorical("scaling", ["l1", "l2"]),
        walk_length=trial.suggest_int("walk_length", 2, 5),
        top_k=trial.suggest_categorical("top_k", [8, 16]),
        consistency=trial.suggest_float("consistency", 0.5, 5, log=True),
        temperature=trial.suggest_float("temperature", 0.1, 0.6, step=0.1),
        prior_strength=trial.suggest_float("prior_strength", 0, 0.3, step=0.05),
        learning_rate=trial.suggest_float("learning_rate", 0.01, 0.2, log=True),
        weight_decay=trial.suggest_float("weight_decay", 2e-4, 5e-3, log=True),
        epochs=300 if large else 500,
    )


def score(data, recipe: Recipe, seed: int) -> float:
    """The mean of the 20 best epochs, which is steadier than the best alone."""
    history = fit(data, recipe, seed=seed, progress=False).history
    return statistics.mean(sorted(epoch["val_accuracy"] for epoch in history)[-20:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=PLANETOID)
    parser.add_argument("--minutes", type=float, default=12)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    data = copy.copy(load(arguments.name))
    data.y = data.y.where(data.train_mask | data.val_mask, -1)
    del data.test_mask

    study = optuna.create_study(
        direction="maximize", sampler=optuna.samplers.TPESampler(seed=0, multivariate=True)
    )
    study.enqueue_trial(
        {
            "hidden": 32,
            "local_hops": 6,
            "ppmi_hops": 2,
            "dropout": 0.5,
            "input_dropout": 0.5,
            "node_dropout": 0.5,
            "scaling": "l2",
            "walk_length": 2,
            "top_k": 16,
            "consistency": 1,
            "temperature": 0.3,
            "prior_strength": 0.05,
            "learning_rate": 0.02,
            "weight_decay": 2e-3,
        }
    )
    study.optimize(
        lambda trial: score(data, suggest(trial, arguments.name), 1000 + trial.number % 100),
        timeout=60 * arguments.minutes,
    )
    # The best single run is partly luck, so the best few run again on new seeds.
    rows = []
    for trial in sorted(study.trials, key=lambda trial: -trial.value)[:FINALISTS]:
        recipe = suggest(optuna.trial.FixedTrial(trial.params), arguments.name)
        validation = statistics.mean(score(data, recipe, seed) for seed in FINAL_SEEDS)
        settings = {
            name: round(value, 5) if isinstance(value, float) else value
            for name, value in trial.params.items()
        }
        rows.append(
            {"trials": len(study.trials), "validation": round(100 * validation, 2), **settings}
        )
    write(f"search-{arguments.name.lower()}", sorted(rows, key=lambda row: -row["validation"]))


if __name__ == "__main__":
    main()
