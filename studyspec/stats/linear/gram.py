"""Cross-products of standardised features, computed once and shared by overlapping training sets."""

from collections.abc import Iterator

import numpy as np

_CHUNK = 4096
IN_CACHE = 65_536
"""Rows of which a few columns stay in the processor's cache from one step to the next."""


def chunks(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Row numbers in pieces, so that a large float32 matrix is never copied whole into float64."""
    return (rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK))


def slices(count: int, size: int = _CHUNK) -> Iterator[slice]:
    """The same for all of ``count`` rows, which then need not be copied at all."""
    return (slice(start, start + size) for start in range(0, count, max(size, 1)))


def moments(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation. A constant one gets infinity, so that dividing removes it."""
    centre = features.mean(axis=0, dtype=float)
    parts = (features[rows] - centre for rows in slices(len(features), 512))
    squares = sum(np.einsum("ij,ij->j", part, part) for part in parts)
    spread = np.sqrt(squares / len(features))
    return centre, np.where(spread > 1e-12 * np.abs(centre), spread, np.inf)


class Gram:
    """Weighted cross-products of the columns ``[1, standardised X, y]`` over any mask of rows.

    ``X`` is (n, p) and ``y`` (n, targets). A mask that is nearly a union of the (n,) ``fold`` codes costs little.
    """

    def __init__(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, fold: np.ndarray) -> None:
        self.X, self.y, self.weights = X, y, weights
        self.centre, self.scale = moments(X)
        self._folds = [fold == code for code in np.unique(fold)]
        self._by_fold = [self._products(rows) for rows in self._folds] if len(self._folds) <= 20 else []

    def design(self, rows: np.ndarray | slice, spare: int = 0) -> np.ndarray:
        """(rows, 1 + p + spare): the constant, the standardised features, and columns for the caller to fill."""
        features = self.X[rows]
        design = np.empty((len(features), 1 + len(self.centre) + spare))
        design[:, 1 : 1 + len(self.centre)] = features
        design[:, 0], design[:, 1 + len(self.centre) :] = 1, 0
        design -= np.r_[0, self.centre, np.zeros(spare)]
        design *= np.r_[1, 1 / self.scale, np.ones(spare)]
        return design

    def over(self, mask: np.ndarray) -> np.ndarray:
        if not self._by_fold:
            return self._products(mask)
        total, loose = np.zeros_like(self._by_fold[0]), mask.copy()
        removed = np.zeros_like(mask)
        for rows, products in zip(self._folds, self._by_fold, strict=True):
            if 2 * np.count_nonzero(mask & rows) > np.count_nonzero(rows):
                total += products
                loose &= ~rows
                removed |= rows & ~mask
        if loose.any():
            total += self._products(loose)
        if removed.any():
            total -= self._products(removed)
        return total

    def _products(self, mask: np.ndarray) -> np.ndarray:
        first = 1 + len(self.centre)
        total = np.zeros((first + self.y.shape[1],) * 2)
        for rows in chunks(np.flatnonzero(mask)):
            columns = self.design(rows, self.y.shape[1])
            columns[:, first:] = self.y[rows]
            if (self.weights[rows] != 1).any():
                columns *= np.sqrt(self.weights[rows, None])
            total += columns.T @ columns
        return total
