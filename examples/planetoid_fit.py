"""Three recipes on Cora, CiteSeer or PubMed: ``planetoid_fit.py [NAME]``."""

import sys

from pyg_dualgcn import fit, load_planetoid


def main(name: str = "Cora") -> dict[str, float]:
    data, scores = load_planetoid(name), {}
    print(f"Test accuracy on {name}, one seed:")
    for recipe, title in {"gcn": "GCN", "dualgcn": "DualGCN", "tuned": "DualGCN, tuned"}.items():
        scores[recipe] = fit(data, recipe).test_accuracy
        print(f"  {title:16}{scores[recipe]:.1%}")
    return scores


if __name__ == "__main__":
    try:
        main(*sys.argv[1:2])
    except (FileNotFoundError, ValueError) as error:
        sys.exit(str(error))
