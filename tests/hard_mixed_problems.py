"""Small, unbalanced, badly scaled mixed models near the boundary. Run as a script to write them for R."""

import sys

import numpy as np
import pandas as pd

PROBLEM_COUNT = 500
RANDOM_TERMS = ["(1 | g)", "(x | g)", "(x | g)", "(x || g)", "(1 | g) + (1 | h)", "(1 | g / h)", "(x + z | g)"]
FAMILIES = ["gaussian", "binomial", "gaussian", "poisson", "gaussian", "negbin", "gaussian", "gamma"]


def simulate_problem(index):
    """The formula, the family and the data. RandomState's stream is the same in every NumPy version."""
    rng = np.random.RandomState(index)
    family, terms = FAMILIES[index % len(FAMILIES)], RANDOM_TERMS[index % len(RANDOM_TERMS)]
    group_count = rng.randint(3, 13)
    sizes = np.append([12, 9], rng.choice([1, 2, 3, 6, 15], group_count - 2)) + 2 * (
        terms.count("z") + (group_count < 5)
    )
    g = np.repeat(np.arange(group_count), sizes)
    h, x, z = rng.randint(3, size=len(g)), rng.normal(size=len(g)), rng.normal(size=len(g))
    intercept_sd, slope_sd, crossed_sd = rng.choice([0, 0, 0.05, 0.3, 1, 30 if family == "gaussian" else 1.5], 3)
    intercepts = rng.normal(size=group_count)
    slopes = intercepts if rng.rand() < 0.3 else rng.normal(size=group_count)
    eta = 0.3 + 0.4 * x + intercept_sd * intercepts[g]
    eta += slope_sd * slopes[g] * x / 2 if "x" in terms else crossed_sd * rng.normal(size=3)[h] * ("h" in terms)
    mean = np.exp(np.clip(eta, -6, 6))
    match family:
        case "gaussian":
            y = rng.normal(eta) * 10.0 ** rng.randint(-3, 4)
        case "binomial":
            y = rng.binomial(4, mean / (1 + mean)) / 4
        case "poisson":
            y = rng.poisson(mean)
        case "negbin":
            y = rng.poisson(rng.gamma(2, mean))
        case _:
            y = rng.gamma(4, mean / 4)
    x = (x + rng.choice([0, 0, 10])) * 10.0 ** rng.randint(-2, 3)
    data = pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "h": h, "n": 4 if family == "binomial" else 1})
    return f"y ~ x + {terms}", family, data


if __name__ == "__main__":
    problems = enumerate(map(simulate_problem, range(PROBLEM_COUNT)))
    tables = [data.assign(problem=index, formula=formula, family=family) for index, (formula, family, data) in problems]
    pd.concat(tables).to_csv(sys.stdout, index=False)
