"""The interval of an event time's or a cohort's effect whose treated rows lie in few clusters. The rules are ours.

The working model takes those clusters to be as noisy as the comparison clusters. Their periods before treatment show
whether they are, as the residuals do in Ferman and Pinto (2019). Let x be a cluster's mean change between any two of
its untreated periods, less that of all clusters, and n its size. The noise v of a set of clusters is their sum of
n x², over the sum of what the never treated show on average between the same periods. So a noise that persists counts
for more than it would in successive changes. Those that are ever treated share one v, and the rest another. Let w be
the clusters' sums of squared outcome weights.

One cluster's residuals sum to zero, so a clustered variance holds none of its noise. It keeps its own v if that is
larger, and the variance is multiplied by

    max(1, w-weighted mean of v over all clusters / the same over the comparison clusters).

Successive changes of independent errors correlate at -½, so m changes of the treated give 2m/3 degrees of freedom.

Several clusters show their noise, but on few degrees of freedom. These are at most Welch's, with each side's share of
the variance from ``w v``.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from studyspec.stats.layout import compact, first_rows, group_sums
from studyspec.stats.variance.dependence import is_cluster
from studyspec.stats.variance.interval import Interval, adjusted, t_interval
from studyspec.stats.variance.scores import MANY, MATERIAL
from studyspec.strategies.did.aggregation import Aggregate
from studyspec.strategies.did.group_time import DidSample


@dataclass(frozen=True)
class LoneClusters:
    sample: DidSample

    @cached_property
    def _clusters(self) -> np.ndarray:
        """(members,) codes without gaps. Of two declared clusterings, the first."""
        layout = self.sample.layout
        if is_cluster(self.sample.design.settings.dependence) and layout.clusters is not None:
            return compact(layout.clusters[:, 0])
        return (layout.as_assigned or layout).together

    @cached_property
    def _treated(self) -> np.ndarray:
        """(clusters,) a mask of those that ever are."""
        return np.bincount(self._clusters, np.isfinite(self.sample.member_cohort)) > 0

    @cached_property
    def _changes(self) -> tuple[np.ndarray, np.ndarray]:
        """(clusters, periods - 1) x between successive periods, and its n, which is zero where it was not seen."""
        sample = self.sample
        followed = sample.member if sample.paired else self._clusters
        shape = followed.max() + 1, len(sample.periods)
        cells = followed * shape[1] + compact(sample.time)
        weights = sample.weights * (sample.time < sample.cohort - sample.cohorts.anticipation)
        size, total = (
            np.bincount(cells, each, shape[0] * shape[1]).reshape(shape)
            for each in (weights, weights * sample.design.outcome)
        )
        change = np.diff(total / np.where(size > 0, size, 1))
        size = np.minimum(size[:, 1:], size[:, :-1])
        cluster = self._clusters if sample.paired else self._clusters[first_rows(followed)]
        size, total = group_sums(cluster, size), group_sums(cluster, size * change)
        seen = (size > 0) & (np.count_nonzero(size, axis=0) > 1)
        change = total / np.where(seen, size, np.inf)
        change -= change.sum(axis=0) / seen.sum(axis=0).clip(min=1)
        return change * seen, size * seen

    @cached_property
    def _noise(self) -> tuple[np.ndarray, np.ndarray, int]:
        """(clusters,) the v that each shares, and its own; and m."""
        change, size = self._changes
        treated, counts = self._treated, np.count_nonzero(size, axis=1)
        seen = 1.0 * (np.pad(size, ((0, 0), (0, 1))) + np.pad(size, ((0, 0), (1, 0))) > 0)
        root = np.sqrt(size.sum(axis=1) / counts.clip(min=1))[:, None]
        level = np.pad(change.cumsum(axis=1), ((0, 0), (1, 0))) * seen * root
        squares = 2 * (seen.sum(axis=1) * (level**2).sum(axis=1) - level.sum(axis=1) ** 2).clip(min=0)
        base = ~treated if counts[~treated].any() else treated
        half = (level[base] ** 2).T @ seen[base] - level[base].T @ level[base]
        usual = (half + half.T) / (seen[base].T @ seen[base]).clip(min=1)
        expected = ((seen @ usual) * seen).sum(axis=1)
        shared = _ratio(np.bincount(treated, squares, 2), np.bincount(treated, expected, 2))
        return shared[treated * 1], _ratio(squares, expected), counts[treated].sum()

    def widened(self, mean: Aggregate, found: Interval) -> Interval:
        """``found``, unless few clusters hold the treated rows behind it, and the treated have earlier changes."""
        if not found.std_error > 0:
            return found
        weight = np.bincount(self._clusters, mean.contrast**2)
        own = np.bincount(self._clusters, mean.treated) > 0
        if own.sum() == 1:
            return self._of_one(found, weight, own)
        if found.df >= MANY or mean.contrast[own[self._clusters] & ~mean.treated].any():
            return found  # a cluster with rows on both sides is of neither
        # Each kind shares one v. If all kinds have many clusters, no v brings Welch's degrees of freedom below MANY.
        kinds = (weight * (side & ever) for side in (own, ~own) for ever in (self._treated, ~self._treated))
        if all(kind.sum() ** 2 >= 2 * MANY * (kind @ kind) for kind in kinds):
            return found
        shared, _, changes = self._noise
        sides = [weight[side] * shared[side] for side in (own, ~own)]
        if not changes or min(map(np.count_nonzero, sides)) < 2:
            return found
        df = sum(side.sum() for side in sides) ** 2 / sum(
            side.sum() ** 2 / _df_of_mean(side) for side in sides
        )
        wider = self._with(found, 1, df)
        if wider.width < (1 + MATERIAL) * found.width:
            return found
        description = (
            f"The degrees of freedom went from {found.df:.1f} to {wider.df:.1f}, for the noise that the few treated "
            "clusters showed before treatment."
        )
        return adjusted(found, wider, "noisy-treated-clusters", description)

    def _of_one(self, found: Interval, weight: np.ndarray, lone: np.ndarray) -> Interval:
        shared, own, changes = self._noise
        noise, others = np.maximum(shared, own * lone), weight * ~lone
        if not changes or not others @ noise:
            return found
        factor = max(np.average(noise, weights=weight) / np.average(noise, weights=others), 1)
        description = (
            f"One cluster held all the treated rows, so the variance was multiplied by {factor:.3g} for the noise "
            "that the treated clusters showed before treatment."
        )
        return adjusted(
            found, self._with(found, factor, 2 / 3 * changes), "lone-treated-cluster", description
        )

    def _with(self, found: Interval, factor: float, df: float) -> Interval:
        """With its variance times a factor, and at most these degrees of freedom."""
        error, level = found.std_error * np.sqrt(factor), self.sample.design.settings.level
        return t_interval(found.estimate, error, min(found.df, max(df, 1)), level, found.method)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.inf)


def _df_of_mean(variances: np.ndarray) -> float:
    """Bell and McCaffrey's, for a mean of clusters that bring these parts of its variance."""
    share = variances / variances.sum()
    scaled = share**2 / (1 - share).clip(min=1e-6)
    return float(1 / (share @ share + scaled.sum() ** 2 - scaled @ scaled))
