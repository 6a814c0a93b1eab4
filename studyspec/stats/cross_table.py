"""Rows laid out in a table of two groupings, as a panel's are by unit and period.

A sum over either grouping is then a product with the table, which is several times as fast as a pass over the codes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dgemm

_SPARSEST = 4
"""Cells for each row, above which the table costs more than it saves."""


@dataclass(frozen=True)
class CrossTable:
    shape: tuple[int, int]
    cells: np.ndarray | None
    """(n,) each row's place in the flattened table. None if the rows are the cells, in order."""

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Of (n,) values in each cell. It may be a view of them."""
        if self.cells is not None:
            values = np.bincount(self.cells, values, self.shape[0] * self.shape[1])
        return values.reshape(self.shape)

    def subtract(self, values: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
        """From (n,) values, in place, a number for each group of the first codes and one for each of the second."""
        both = np.column_stack([first, np.ones(len(first))]), np.vstack([np.ones(len(second)), second])
        if self.cells is None and values.flags.c_contiguous and values.dtype == float:
            dgemm(-1.0, both[1].T, both[0].T, 1.0, values.reshape(self.shape).T, overwrite_c=True)
        else:
            table = (both[0] @ both[1]).ravel()
            values -= table if self.cells is None else table.take(self.cells)


def cross_table(first: np.ndarray, second: np.ndarray) -> CrossTable | None:
    """Of two (n,) codes; None where it would be mostly empty."""
    shape = int(first.max()) + 1, int(second.max()) + 1
    if shape[0] * shape[1] > _SPARSEST * len(first):
        return None
    cells = np.multiply(first, shape[1], dtype=np.int64)
    cells += second
    in_order = shape[0] * shape[1] == len(cells) and (cells[1:] > cells[:-1]).all()
    return CrossTable(shape, None if in_order else cells)
