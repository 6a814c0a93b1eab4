"""A search for an eligibility rule that moves several targets at once, such as the outcome and the treatment.

Whatever its shape, a rule is the sign of a short score: a count of criteria is a sum of steps, a union is a sum of
boxes, and a means test is linear. So each target j is fitted as

    y_j = z'β_j + γ_j r(x) + ε_j,    r(x) = expit(w'b(x)),

where z holds the controls and the curves that pay, and each term of b is a curve or a box. With ρ the canonical
correlation of r and the targets given z, the search maximises ``-n log(1 - ρ²)`` less a price for each term and
threshold. Gauss-Newton fits w, each threshold moves to its best row, and terms enter and leave stepwise, as in MARS
(Friedman 1991). A ridge on w first keeps the rule soft, so that rows on the wrong side still pull. A logarithmic
penalty then lets it become as sharp as the data are. The search is ours.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numba import njit

from studyspec.stats.learners.rule_terms import Box, Curve, Sample, Score, expit, thresholds

_TERM_PRICE = 8.0
_THRESHOLD_PRICE = 5.0
_START_PRICE = 12.0
_SOFT_RIDGE = 0.15
_SHARP_SCALE = 25.0
_HEIGHT_RIDGE = 0.001
"""For each row, on γ. Without it, w could shrink as γ grows, until r was linear in b."""
_MOST_RULES = 4
_MOST_TERMS = 20
_SMALLEST_SIDE = 5
_SHORTLIST = 10
_BRANCHES = 2
_PATIENCE = 2
"""Terms that enter without paying, after which the search stops."""


def find_rules(sample: Sample, targets: np.ndarray) -> Iterator[Score]:
    """Rules that pay, each given those before it, for (t, n) standardised targets with the outcome first."""
    targets, known = sample.within(targets), _orthonormal(sample.within(sample.values))
    for _ in range(_MOST_RULES):
        if not (rule := _best_rule(sample, targets, known)):
            return
        yield rule
        known = np.vstack([known, _orthonormal(_net(sample.within(rule.met[None]), known))])


def _price(terms: Sequence[Box | Curve]) -> float:
    return _TERM_PRICE * (len(terms) - 1) + _THRESHOLD_PRICE * len(thresholds(terms))


def _merit(score: Score) -> float:
    """Rounded, since the last digits must break no tie."""
    return round(score.gain - _price(score.terms), 6)


def _best_rule(sample: Sample, targets: np.ndarray, known: np.ndarray) -> Score | None:
    """Given (j, n) orthonormal columns of z."""

    def given(score: Score | None) -> _Search:
        search = _with_curves(sample, targets, known, known[:0] if score is None else score.met[None])
        return (
            replace(search, clustering=search.design_effect(search.judged(score, score.slopes)))
            if score
            else search
        )

    first = given(None)
    if not len(first.targets):
        return None
    starts = sorted((first.fitted(each) for each in first.starts(targets)), key=lambda each: -each.gain)
    starts = [each for each in starts[: _BRANCHES + 1] if first.robust_gain(each) > _START_PRICE]
    branches = [(search := given(each), search.fitted(each)) for each in starts]
    branches.sort(key=lambda each: -each[0].total(each[1].gain))
    grown = []
    for search, score in branches[:_BRANCHES]:
        score = search.stepwise(score)
        again = given(score)  # curves that stood in for the rule can leave
        grown.append(
            (search, score) if set(again.chosen) == set(search.chosen) else (again, again.stepwise(score))
        )
    if not grown:
        return None
    search, score = max(grown, key=lambda each: each[0].total(_merit(each[1])))
    search = replace(search, soft=False)
    score = search.stepwise(search.pruned(search.fitted(score, steps=12)))
    return score if search.robust_gain(score) > _price(score.terms) + _START_PRICE else None


def _with_curves(sample: Sample, targets: np.ndarray, known: np.ndarray, rule: np.ndarray) -> "_Search":
    """Forward selection of the curves in z, each at a price of 2 log n, given a (0 or 1, n) rule."""
    count, chosen = targets.shape[1], list[int]()
    basis = np.vstack([known, _orthonormal(_net(sample.within(rule), known))])
    while len(chosen) < _MOST_TERMS:
        left = _orthonormal(_net(targets, basis))
        listed = np.argsort(-((sample.pool @ left.T) ** 2).sum(axis=1))[:_SHORTLIST]
        net = _net(sample.within(sample.pool[listed]), basis)
        gains = _explained(net, left)
        best = net[gains.argmax()]
        if gains.max() < 2 * np.log(count) * sample.design_effect(best * (left @ best @ left)):
            break
        chosen.append(int(listed[gains.argmax()]))
        basis = np.vstack([basis, _orthonormal(best[None])])
    basis = np.vstack([known, _orthonormal(_net(sample.within(sample.pool[chosen]), known))])
    left = _net(targets, basis)
    level = -count * np.linalg.slogdet(left @ left.T + 1e-6 * np.eye(len(left)))[1]
    return _Search(sample, basis, _orthonormal(left), chosen, level - np.log(count) * len(chosen))


@dataclass(frozen=True)
class _Search:
    sample: Sample
    basis: np.ndarray
    """(j, n) z, orthonormal."""
    targets: np.ndarray
    """(t, n) net of z, and orthonormal."""
    chosen: list[int]
    """The curves in z."""
    level: float
    """Twice the log likelihood of z alone, less its price."""
    soft: bool = True
    clustering: float = 1.0
    """The design effect, by which n is divided."""

    def net(self, columns: np.ndarray) -> np.ndarray:
        return _net(self.sample.within(columns), self.basis)

    def total(self, gain: float) -> float:
        """By which searches with different curves compare."""
        return self.level + self.clustering * gain

    def starts(self, targets: np.ndarray) -> Iterator[Score]:
        """Each target's linear prediction, its curves, both together, and the best single step."""
        sample, (width, count) = self.sample, self.sample.values.shape
        for target in (_net(targets[:1], _orthonormal(targets[1:]))[0], *targets[1:]):
            strongest = np.argsort(-np.abs(sample.values @ target))[:_SHORTLIST]
            terms = np.array([*strongest, *self.chosen])
            columns = np.array([sample.column(sample.curves[place]) for place in terms])
            centred = columns - columns.mean(axis=1, keepdims=True)
            slopes = np.linalg.lstsq(centred @ centred.T, centred @ target, rcond=1e-6)[0]
            clear = np.abs(slopes) > 2 * target.std() / np.sqrt(count)
            straight, curved = clear & (terms < width), clear & (terms >= width)
            for kept in [each for each in (straight, curved) if each.any()] + [clear] * bool(
                straight.any() and curved.any()
            ):
                own = slopes[kept] * 3 / (slopes[kept] @ columns[kept]).std()
                index = own @ columns[kept]
                cuts = np.sort(index)[(count * np.array([0.1, 0.25, 0.4, 0.6, 0.75, 0.9])).astype(int)]
                cut = cuts[_explained(self.net(expit(index - cuts[:, None])), self.targets).argmax()]
                yield sample.score([(), *(sample.curves[place] for place in terms[kept])], np.r_[-cut, own])
        steps = [box for target in self.targets for _, box in self.splits((), np.ones(count), target)[:4]]
        if steps:
            gains = _explained(self.net(np.array([sample.column(box) for box in steps])), self.targets)
            yield sample.score([(), steps[gains.argmax()]], np.array([-1.0, 2.0]))

    def splits(self, parent: Box, slope: np.ndarray, errors: np.ndarray) -> list[tuple[float, Box]]:
        """The part of a box above each column's best cut, with its gain, best first."""
        sample = self.sample
        gains, cuts = _best_cuts(sample.values, sample.order, slope * sample.column(parent), errors)
        columns = [int(column) for column in np.argsort(-gains) if gains[column]]
        return [(gains[column], (*parent, (column, float(cuts[column]), True))) for column in columns]

    def penalty(self, slopes: np.ndarray) -> tuple[float, float]:
        """On w, and the ridge that has the same gradient."""
        size, count = slopes[1:] @ slopes[1:], len(slopes) - 1
        if self.soft:
            return _SOFT_RIDGE * size, _SOFT_RIDGE
        return count * np.log1p(size / _SHARP_SCALE), count / (_SHARP_SCALE + size)

    def judged(self, score: Score, slopes: np.ndarray) -> Score:
        net = self.net(expit(slopes @ score.columns)[None])[0]
        along = self.targets @ net
        share = (along @ along + 1e-18) / (net @ net + _HEIGHT_RIDGE * len(net))
        gain = -len(net) / self.clustering * np.log1p(-share) - self.penalty(slopes)[0]
        return Score(score.terms, slopes, score.columns, gain, (along / share) @ self.targets - net)

    def design_effect(self, score: Score) -> float:
        """A rule can fit a few clusters exactly, so their spread is that of the targets, and not of the errors."""
        net = self.net(score.met[None])[0]
        return self.sample.design_effect(net * (score.errors + net))

    def robust_gain(self, score: Score) -> float:
        """The gain under the rule's own robust variance, so that neither outliers nor clusters' noise pass for one."""
        net = self.net(score.met[None])[0]
        uneven = (net**2 @ score.errors**2) / (net @ net * score.errors.var() + 1e-12)
        return float(score.gain / max(uneven, 1) / max(self.design_effect(score) / self.clustering, 1))

    def fitted(self, score: Score, steps: int = 4) -> Score:
        """Gauss-Newton in w and γ."""
        score = self.judged(score, score.slopes)
        for _ in range(steps):
            tangents, count = self.net(score.tangents()), len(score.errors)
            ridge = np.full(
                len(tangents),
                self.penalty(score.slopes)[1] * self.clustering * (score.errors @ score.errors) / count
                + 1e-9,
            )
            ridge[0], ridge[-1] = ridge[0] / 1000, _HEIGHT_RIDGE * count
            gradient = tangents @ score.errors - ridge * np.append(score.slopes, 1)
            step = np.linalg.solve(tangents @ tangents.T + np.diag(ridge), gradient)[:-1]
            before = score.gain
            for length in (1, 0.4, 0.1):
                if (trial := self.judged(score, score.slopes + length * step)).gain > before:
                    score = trial
                    break
            if score.gain < before + 0.5:
                break
        return score

    def moved(self, score: Score) -> Score:
        """Each threshold in turn goes to where it fits best, in all the boxes that share it."""
        sample, target = self.sample, score.errors + score.met
        terms, columns = list(score.terms), score.columns.copy()
        for column, cut in thresholds(score.terms):
            sides, holders = np.tile(score.slopes @ columns, (2, 1)), []
            for place, term in enumerate(terms):
                for above in (False, True):
                    if isinstance(term, tuple) and (column, cut, above) in term:
                        rest = tuple(each for each in term if each[:2] != (column, cut))
                        sides -= score.slopes[place] * columns[place]
                        sides[int(above)] += score.slopes[place] * sample.column(rest)
                        holders.append((place, rest, above))
            losses, order = (target - expit(sides)) ** 2, sample.order[column]
            ordered, gains = sample.values[column, order], np.cumsum((losses[1] - losses[0])[order])
            best = float(ordered[np.where(ordered[:-1] < ordered[1:], gains[:-1], -np.inf).argmax()])
            for place, rest, above in holders:
                terms[place] = tuple(sorted({*rest, (column, best, above)}))
                columns[place] = sample.column(terms[place])
        return self.fitted(Score(tuple(terms), score.slopes, columns))

    def extended(self, score: Score) -> Score:
        """With one more term: of the two with the largest robust score statistics, that which fits better."""
        sample, met = self.sample, score.met
        slope, parents = met * (1 - met), list[Box]()
        for term in score.terms:
            if isinstance(term, tuple):
                parents += [part for size in range(4) for part in combinations(term, size)]
                parents += [((column, cut, not above),) for column, cut, above in term]
        parents = list(dict.fromkeys(parents))
        splits = [each for parent in parents for each in self.splits(parent, slope, score.errors)]
        terms: list[Box | Curve] = [*[box for box in parents if box not in score.terms][:_SHORTLIST]]
        for _, (*parent, (column, cut, _)) in sorted(splits, reverse=True)[:_SHORTLIST]:
            sides = (True, False) if parent else (True,)
            terms += [tuple(sorted({*parent, (column, cut, above)})) for above in sides]
        strongest = np.argsort(-np.abs(sample.pool @ (slope * score.errors)))[:_SHORTLIST]
        terms += [sample.curves[place] for place in strongest]
        columns = np.array([sample.column(term) for term in terms])
        net = _net(self.net(columns * slope), _orthonormal(self.net(score.tangents())))
        gains = (net @ score.errors) ** 2 / (net**2 @ score.errors**2 + 1e-3) / self.clustering
        gains -= [_price((*score.terms, term)) for term in terms]
        trials = (
            Score(
                (*score.terms, terms[best]),
                np.append(score.slopes, 0),
                np.vstack([score.columns, columns[best]]),
            )
            for best in np.argsort(-gains.round(6), kind="stable")[:2]
        )
        return max(map(self.fitted, trials), key=_merit)

    def pruned(self, score: Score) -> Score:
        """Without the terms that do not pay. The others make up for each, by least squares near the boundary."""
        while len(score.terms) > 2:
            met = score.met
            products = (score.columns * (met * (1 - met) + 1e-3)) @ score.columns.T
            inverse = np.linalg.inv(products + 1e-6 * np.eye(len(products)))
            without = (score.slopes - inverse * (score.slopes / inverse.diagonal())[:, None])[1:]
            losses = ((self.net(expit(without @ score.columns) - met) - score.errors) ** 2).sum(axis=1)
            kept = np.delete(np.arange(len(products)), losses.argmin() + 1)
            terms = tuple(score.terms[place] for place in kept)
            trial = self.fitted(Score(terms, without[losses.argmin(), kept], score.columns[kept]))
            if _merit(trial) < _merit(score):
                break
            score = trial
        return score

    def stepwise(self, score: Score) -> Score:
        best = score = self.moved(self.fitted(score))
        idle = 0
        while idle < _PATIENCE and len(score.terms) <= _MOST_TERMS:
            score, idle = self.moved(self.extended(score)), idle + 1
            if _merit(score) > _merit(best) + 1:
                best = score = self.pruned(score)
                idle = 0
        return max(best, self.pruned(score), key=_merit)


def _net(columns: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return columns - (columns @ basis.T) @ basis


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(columns @ columns.T)
    kept = values > 1e-9 * columns.shape[1]
    return (vectors[:, kept] / np.sqrt(values[kept])).T @ columns


def _explained(columns: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(j,) n times the share of orthonormal targets that each column explains."""
    return ((columns @ targets.T) ** 2).sum(axis=1) / ((columns**2).mean(axis=1) + 1e-6)


@njit(cache=True, nogil=True, error_model="numpy")
def _best_cuts(
    values: np.ndarray, order: np.ndarray, slope: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(k,) each: the most that ``slope`` times a step in a column explains of the errors, and the step's cut."""
    gains, cuts = np.zeros(len(order)), np.zeros(len(order))
    scores, sizes = slope * errors, slope**2
    total, whole, rows = scores.sum(), sizes.sum(), np.count_nonzero(slope)
    for column in range(len(order)):
        score = size = count = 0.0
        for rank in range(len(slope) - 1):
            row = order[column, rank]
            score += scores[row]
            size += sizes[row]
            count += slope[row] != 0
            gap, spread = (score * whole - total * size) ** 2, whole * size * (whole - size) + 1e-12
            if (
                gap > gains[column] * spread * (1 + 1e-9)
                and _SMALLEST_SIDE <= count <= rows - _SMALLEST_SIDE
                and values[column, row] < values[column, order[column, rank + 1]]
            ):
                gains[column], cuts[column] = gap / spread, values[column, row]
    return gains, cuts
