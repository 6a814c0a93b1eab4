"""Confounding by sharp rules of several shapes: `python -m validation.rule_shapes`. The true effect is 1."""

import argparse

import numpy as np
import pandas as pd

import studyspec as ss

FORMULA = "y ~ d + a + b + c + e + f + g"
RULES = {
    "no rule": lambda x: 0.5 + 0.3 * np.sin(1.5 * x[0]) + 0.1 * x[1] * x[2],
    "all of three": lambda x: (x[0] > -0.5) & (x[1] < 0.4) & (x[2] > -0.3),
    "a union of three pairs": lambda x: (
        (x[0] > 0.5) & (x[1] < 0) | (x[2] > 0.3) & (x[3] > 0.2) | (x[4] < -0.6) & (x[5] > -0.2)
    ),
    "a threshold that depends on another": lambda x: x[0] > np.where(x[1] > 0.2, -0.6, 0.8),
    "two of four": lambda x: (x[:4] > np.array([[0.3], [0.6], [0.0], [0.5]])).sum(axis=0) >= 2,
    "three of six": lambda x: (x > 0.25).sum(axis=0) >= 3,
    "a score with a cutoff": lambda x: x[0] + 0.7 * x[1] - 0.5 * x[2] + 0.4 * x[3] > 0.4,
    "a curved boundary": lambda x: x[0] > np.sin(2 * x[1]) + 0.4 * x[2],
}


def world(rng, rule, dose, rows=2000, height=2.0):
    x = rng.standard_normal((6, rows))
    met = RULES[rule](x) * 1.0
    amount = 1.5 * met + 0.3 * x[4] + rng.standard_normal(rows)
    d = amount if dose else (rng.random(rows) < 0.2 + 0.55 * met) * 1
    y = d + height * met + 0.5 * x[0] + 0.3 * x[3] ** 2 + rng.standard_normal(rows)
    return pd.DataFrame({**dict(zip("abcefg", x, strict=True)), "d": d, "y": y})


def fitted(table, dose):
    keys = {"estimator": "dml"} if dose else {"estimand": "ate"}
    return ss.fit(FORMULA, table, waive={"positivity": "Simulated."}, **keys).to_dict()["analyses"]["main"]


def judge(rule, dose, runs, height):
    found = [
        fitted(world(np.random.default_rng(run), rule, dose, height=height), dose) for run in range(runs)
    ]
    bias, error = (np.mean([each[key] for each in found]) for key in ("estimate", "std_error"))
    covered = sum(each["conf_low"] < 1 < each["conf_high"] for each in found)
    return f"{rule:36} {'dml' if dose else 'aipw':5} bias {bias - 1:6.3f}  s.e. {error:.3f}  covers {covered} of {runs}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--height", type=float, default=0.8, help="the outcome's jump, where its noise is 1")
    given = parser.parse_args()
    for rule in RULES:
        for dose in (False, True):
            print(judge(rule, dose, given.runs, given.height), flush=True)
