"""The eligibility rules of `rule_search.py` in a design's own terms, as candidates for the final regression."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from studyspec.analysis.design import Design
from studyspec.errors import in_words
from studyspec.estimators.adjusted.sieve import argument_names, build_sieve
from studyspec.stats.layout import compact
from studyspec.stats.learners.rule_search import find_rules
from studyspec.stats.learners.rule_terms import Curve, Sample, thresholds
from studyspec.stats.linear.basis import standardised
from studyspec.stats.ranks import order_by_shape
from studyspec.wording import counted


@dataclass(frozen=True)
class Eligibility:
    name: str
    columns: np.ndarray
    """(n, c) how far each row meets the rule, from 0 to 1, and any terms that set its boundary apart."""
    steps: dict[str, np.ndarray]
    """(n,) a mask for each threshold, by its name."""
    fitted: int
    """How many slopes and thresholds the search fitted."""


def eligibility_rules(design: Design, rows: slice | np.ndarray) -> Iterator[Eligibility]:
    """Found on ``rows``, and given for all. Where a rule lies does not depend on the weights, so they are not used."""
    arguments, names = build_sieve(design).arguments, argument_names(design)
    places = order_by_shape(arguments)  # ties go by a column's position, which may follow from its name
    values = np.ascontiguousarray(arguments[:, places].T)
    outcome, clusters = design.outcome[rows], compact(design.layout.together[rows])
    targets = standardised(
        [outcome, design.treatment[rows], design.instruments[rows]], np.ones(len(outcome))
    )[0]
    assigned = design.instruments if design.instruments.shape[1] else design.treatment[:, None]

    for rule in find_rules(Sample(values[:, rows], design.fixed_effects[rows].T, clusters), targets.T):
        steps = {}
        for column, cut in thresholds(rule.terms):
            above, name = values[column] > cut, names[place := places[column]]
            if place < design.controls.shape[1]:
                name += f" above {design.controls[~above, place].max():.4g}"
            steps[f"a step in {name}"] = above
        parts = sorted(steps)
        if curved := {
            names[places[each]] for term in rule.terms if isinstance(term, Curve) for each in term.columns
        }:
            parts.append(f"a linear index in {in_words(sorted(curved))}")
        name = parts[0] if len(steps) == 1 and not curved else f"a rule of {in_words(parts)}"

        met, near = rule.at(values)[:, None], rule.borderline(values)[:, None]
        columns = met = (met - met.min()) / np.ptp(met)
        if near.any():
            # With a level and an effect of their own, these rows say nothing of the effect elsewhere.
            columns = np.hstack([met, near, near * met, near * assigned])
            name += f", with {counted(int(near.sum()), 'row')} at its boundary set apart"
        yield Eligibility(name, columns, steps, len(rule.terms) - 1 + len(steps))
