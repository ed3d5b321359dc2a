from dataclasses import replace


def candidates(recipe, problem):
    if recipe.hops == "auto":
        recipe = replace(recipe, hops=(4, 2))
    if recipe.prior_strength == "auto":
        recipe = replace(recipe, prior_strength=0.5)
    return [recipe]
