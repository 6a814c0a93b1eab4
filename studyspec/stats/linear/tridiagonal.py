"""A symmetric matrix plus many multiples of the identity: one tridiagonal form serves them all.

It does so as well as a diagonal form would, at a third of the cost.
"""

from dataclasses import dataclass

import numpy as np

_BLOCK = 64
"""LAPACK's workspace, for each row and column."""


@dataclass(frozen=True)
class Tridiagonal:
    """``Q.T @ matrix @ Q``, with the orthogonal Q kept as LAPACK's reflectors."""

    diagonal: np.ndarray
    beside: np.ndarray
    reflectors: np.ndarray
    factors: np.ndarray

    def rotate(self, columns: np.ndarray, *, back: bool = False) -> np.ndarray:
        """``Q.T @ columns`` for (m, k) columns, or with ``back``, ``Q @ columns``."""
        from scipy.linalg.lapack import dormqr

        if len(columns) == 1:
            return columns
        # Without a workspace LAPACK applies the reflectors singly, which is faster for one column.
        work = 1 if columns.shape[1] == 1 else _BLOCK * sum(columns.shape)
        rest = dormqr("L", "N" if back else "T", self.reflectors, self.factors, columns[1:], work)[0]
        return np.vstack([columns[:1], rest])

    def solve(self, shifts: np.ndarray, rotated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With each of the shifts added to the diagonal: (shifts, m, k) solutions, and the log determinants."""
        from scipy.linalg.lapack import dgtsv

        # The systems are stacked into one, with zeros where they meet.
        beside = np.tile(np.append(self.beside, 0), len(shifts))[:-1]
        diagonal = (self.diagonal + shifts[:, None]).ravel()
        _, pivots, _, solved, _ = dgtsv(beside, diagonal, beside, np.tile(rotated, (len(shifts), 1)))
        logs = np.log(np.abs(pivots)).reshape(len(shifts), -1)
        return solved.reshape(len(shifts), *rotated.shape), logs.sum(axis=1)


def tridiagonal(matrix: np.ndarray) -> Tridiagonal:
    from scipy.linalg.lapack import dsytrd

    packed, diagonal, beside, factors, _ = dsytrd(matrix, lower=True, lwork=_BLOCK * len(matrix))
    return Tridiagonal(diagonal, beside, np.asfortranarray(packed[1:, :-1]), factors)
