"""Which models to train next, given how the earlier ones did."""

from dataclasses import replace

from pyg_dualgcn.candidates.problem import Problem
from pyg_dualgcn.recipe import Recipe, fixed
from pyg_dualgcn.select import candidates
from pyg_dualgcn.select.runs import Candidate, Rival, Run, Trainer

_DRAWS = 2  # Further runs of the best candidate, for a blend to average.


class Search:
    def __init__(self, recipe: Recipe, problem: Problem, train: Trainer) -> None:
        self.recipe, self.problem, self.train = recipe, problem, train
        self.runs: list[Run] = []

    def single(self) -> Run:
        """The best of the models that read only features and edges."""
        residual = (
            self._residual() if candidates.tries_residual(self.recipe, self.problem) else None
        )
        is_plenty = candidates.has_plenty_of_labels(self.problem)
        plain = self._plain(residual, is_plenty)
        if not plain:
            assert residual is not None
            return residual
        best = self._clearly_best(plain)
        if edgeless := candidates.edgeless_recipes(self.recipe, self.problem):
            best = _best([best, self._try(Candidate(edgeless[0])) or best])
        if residual is None:
            return best
        return _best([best, residual]) if is_plenty else self._clearly_best([best, residual])

    def widen(self, single: Run) -> None:
        """Add the models that only a blend may use."""
        recipe, problem = self.recipe, self.problem
        residual = [run for run in self.runs if run.candidate.recipe.residual]
        if residual and problem.is_one_graph and problem.labels.val is not None:
            self._transductive(residual)
        if not single.candidate.recipe.residual and not candidates.has_plenty_of_labels(problem):
            variants = candidates.plain_variants(recipe, problem, single.candidate.recipe.hops)
            for number, variant in enumerate(variants, _DRAWS + 1):
                self._try(Candidate(variant, draw=number))
            if variants:  # They have other random numbers already.
                return
        edgeless = candidates.edgeless_recipes(recipe, problem)[1:]
        for number, variant in enumerate(edgeless, _DRAWS + 1):
            self._try(Candidate(variant, draw=number))
        # A linear model ends in the same place from any start.
        leader = _best(
            [run for run in self.runs if not run.candidate.is_linear] or self.runs
        ).candidate
        for draw in range(1, _DRAWS + 1):
            self._try(leader._replace(draw=draw))

    def _plain(self, residual: Run | None, is_plenty: bool) -> list[Run]:
        """With few labels, hop averaging gains late, as the consistency term grows. The papers'
        layers, where they are better, are so from the start."""
        runs: list[Run] = []
        for recipe in candidates.plain_recipes(self.recipe, self.problem):
            rival = Rival(residual) if residual and is_plenty else None
            if residual is None and runs and recipe.hops is None:
                rival = Rival(runs[0], must_be_led=True)
            if run := self._try(Candidate(recipe), rival):
                runs.append(run)
        return runs

    def _residual(self) -> Run:
        recipe, problem = self.recipe, self.problem
        for embedding in candidates.embeddings(recipe, problem):
            if self.runs and problem.labels.val is None:
                break
            self._try(Candidate(candidates.residual_recipe(recipe, problem, embedding)))
        best = _best(self.runs)
        if problem.labels.val is None:
            return best
        while following := candidates.next_residual(
            recipe, problem, best.candidate.recipe, best.best_epoch
        ):
            run = self._try(Candidate(following), Rival(best))
            if run is None or self._clearly_best([best, run]) is best:
                break
            best = run
        if isinstance(walk_length := best.candidate.recipe.embedding, int):
            if recipe.residual == "auto":
                self._try(Candidate(candidates.linear_recipe(recipe, problem, walk_length)))
        elif "second_graph" not in fixed(recipe) and problem.batch_size is None:
            self._second_branch(best)
        return _best(self.runs)

    def _second_branch(self, best: Run) -> None:
        """It doubles the cost, so a deep model gets it only if it helped the shallow one."""

        def with_branch(run: Run) -> Run:
            dual = replace(run.candidate.recipe, second_graph=self.recipe.second_graph)
            return self._try(Candidate(dual), Rival(run)) or run

        shallow = self.runs[0]
        is_deep = best.candidate.recipe.num_layers > shallow.candidate.recipe.num_layers
        if not is_deep or self._clearly_best([shallow, with_branch(shallow)]) is not shallow:
            with_branch(best)

    def _transductive(self, residual: list[Run]) -> None:
        """The known labels reach far by themselves, so they go with a model of middling depth."""
        best = _best(residual).candidate.recipe
        recipe = replace(best, num_layers=min(best.num_layers, 6))
        if "num_layers" in fixed(self.recipe):
            recipe = best
        labelled = self._try(Candidate(recipe, reads_labels=True))
        if self.problem.has_features and self.recipe.embedding == "auto":
            helped = labelled is not None and labelled.merit > _best(residual).merit
            self._try(Candidate(replace(recipe, embedding=3), helped), Rival(_best(self.runs)))

    def _try(self, candidate: Candidate, rival: Rival | None = None) -> Run | None:
        if self.runs and self.train.is_spent:
            return None
        self.runs.append(self.train(self.problem, candidate, rival))
        return self.runs[-1]

    def _clearly_best(self, runs: list[Run]) -> Run:
        """The first, unless another beats it by a standard error."""
        if self.problem.labels.val is None:
            return runs[0]
        first, best = runs[0], _best(runs)
        noise = self.problem.goal.noise(first.merit, len(self.problem.validation()[0]))
        return best if best.merit > first.merit + noise else first


def _best(runs: list[Run]) -> Run:
    return max(runs, key=lambda run: run.merit)
