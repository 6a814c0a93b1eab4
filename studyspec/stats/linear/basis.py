"""Orthonormal bases. Columns are taken in order, so that of two that are collinear the later is dropped."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy.linalg.blas import dgemm, dtrmm
from scipy.linalg.lapack import dpotrf, dtrtri

from studyspec.stats.linear.gram import IN_CACHE, slices
from studyspec.threads import for_each

COLLINEAR = 1e-7
"""A column is dropped when less than this share of its standard deviation is its own, as in R's `lm`."""
_COARSE = 1e-5
"""From this tolerance, cross-products are precise enough to tell which columns to drop."""


def standardised(blocks: Sequence[np.ndarray], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n,) or (n, j) blocks side by side, with weighted mean zero and variance one; and their standard deviations.

    A constant becomes zeros.
    """
    total, even = weights.sum(), is_even(weights)
    blocks = [block[:, None] if block.ndim == 1 else block for block in blocks]
    edges = np.cumsum([0, *(block.shape[1] for block in blocks)])
    matrix = np.empty((len(weights), edges[-1]), order="F")

    def copy(index: int) -> None:
        block = blocks[index]
        # A wide block in row order is turned a few rows at a time, so that they stay in the processor's cache.
        for rows in slices(len(block), 256 if block.strides[0] > 128 else len(block)):
            matrix[rows, edges[index] : edges[index + 1]] = block[rows]

    def standardise(column: np.ndarray) -> float:
        column -= (mean := weights @ column / total)
        spread = np.sqrt((column @ column if even else _products(column[:, None], weights).item()) / total)
        column *= 1 / spread if spread > 1e-12 * abs(mean) else 0
        return spread

    for_each(copy, range(len(blocks)), len(matrix))
    return matrix, np.array(for_each(standardise, matrix.T, len(matrix)))


def is_even(weights: np.ndarray) -> bool:
    """Whether all are one, so that multiplying by them can be left out."""
    return bool((weights[:8] == 1).all() and (not weights.strides[0] or (weights == 1).all()))


def weighted(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(k, n) the transpose of (n, k) columns, times the weights. It may be a view."""
    return columns.T if is_even(weights) else columns.T * weights


def orthonormal_basis(
    columns: np.ndarray, weights: np.ndarray, tolerance: float = COLLINEAR, *, overwrite: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """An (n, r) basis B of (n, k) standardised columns, with ``B'WB = I``; and the (k,) mask of those that it needs.

    The first j columns of B span the first j that are kept (Cholesky QR, repeated where once is not precise).
    With ``overwrite``, B is written over the leading columns, which must be float64 in column order.
    """
    columns = columns if overwrite else np.array(columns, float, order="F")
    total = weights.sum()
    triangle, kept = _triangle(columns, weights, total, tolerance)
    if not kept.any():
        return columns[:, :0], kept
    for place, index in enumerate(np.flatnonzero(kept)):
        if place < index:
            columns[:, place] = columns[:, index]
    inverse = dtrtri(triangle)[0]
    basis = dtrmm(total**-0.5, inverse, columns[:, : len(triangle)], side=1, overwrite_b=True)
    # Where the columns are close to collinear, a second pass removes the rounding error of the first.
    if np.abs(inverse).max() * np.abs(triangle).max() > 100:
        basis = dtrmm(1.0, dtrtri(dpotrf(_products(basis, weights))[0])[0], basis, side=1, overwrite_b=True)
    return basis, kept


def column_space(columns: np.ndarray, squares: np.ndarray | None = None) -> np.ndarray:
    """The unweighted basis of (n, k) columns of any scale, which are not centred.

    What is negligible is judged against their (k,) sums of squares, or against ``squares``.
    """
    squares = np.einsum("ij,ij->j", columns, columns) if squares is None else squares
    scale = np.sqrt(len(columns) / np.where(squares > 0, squares, np.inf))
    scaled = np.multiply(columns, scale, dtype=float, order="F")
    return orthonormal_basis(scaled, np.broadcast_to(1.0, len(columns)), _COARSE, overwrite=True)[0]


def project_out(columns: np.ndarray, basis: np.ndarray, weights: np.ndarray) -> None:
    """Take from (n, t) columns, in place, their part in a basis that is orthonormal under the weights."""
    if basis.size and columns.size:
        narrower = basis.shape[1] < columns.shape[1]
        parts = weighted(basis, weights) @ columns if narrower else (weighted(columns, weights) @ basis).T
        if columns.flags.f_contiguous and basis.flags.f_contiguous and columns.dtype == float:
            dgemm(-1.0, basis, parts, 1.0, columns, overwrite_c=True)
        else:
            columns -= (parts.T @ basis.T).T


def _times_root(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return columns if is_even(weights) else columns * np.sqrt(weights)[:, None]


def _products(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    def of_rows(rows: slice) -> np.ndarray:
        if columns.shape[1] == 1:  # symmetry saves nothing, and the roots cost more than the rest
            return weighted(columns[rows], weights[rows]) @ columns[rows]
        return (part := _times_root(columns[rows], weights[rows])).T @ part

    return reduce(np.add, map(of_rows, slices(max(len(columns), 1), IN_CACHE)))


def _triangle(
    columns: np.ndarray, weights: np.ndarray, total: float, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The upper factor R of the kept columns' mean cross-products, and their mask, by the cheapest sound route."""
    products = _products(columns, weights) / total
    kept = products.diagonal() > tolerance**2
    if not kept.any():
        return products[:0, :0], kept
    if _eigenvalues_exceed(chosen := products[np.ix_(kept, kept)], max(1e-6, tolerance**2)):
        return dpotrf(chosen)[0], kept
    if tolerance >= _COARSE:
        kept = _cholesky_pivots(products, tolerance)
        if _eigenvalues_exceed(chosen := products[np.ix_(kept, kept)], 1e-16 / tolerance**2):
            return dpotrf(chosen)[0], kept
    # Cross-products square the condition number, and here cannot tell close from collinear.
    triangle = np.asarray(np.linalg.qr(_times_root(columns, weights), mode="r")) / np.sqrt(total)
    kept = _gram_schmidt_pivots(triangle, tolerance)
    return np.asarray(np.linalg.qr(triangle[:, kept], mode="r")), kept


def _eigenvalues_exceed(products: np.ndarray, floor: float) -> bool:
    return dpotrf(products - floor * np.eye(len(products)))[1] == 0


def _cholesky_pivots(products: np.ndarray, tolerance: float) -> np.ndarray:
    factor = np.zeros_like(products)
    for index in range(len(factor)):
        left = products[index:, index] - factor[index:, :index] @ factor[index, :index]
        if left[0] > tolerance**2:
            factor[index:, index] = left / np.sqrt(left[0])
    return factor.diagonal() > 0


def _gram_schmidt_pivots(columns: np.ndarray, tolerance: float) -> np.ndarray:
    basis = np.zeros_like(columns)
    for index, column in enumerate(columns.T):
        for _ in range(2):
            column = column - basis @ (column @ basis)
        if (norm := np.linalg.norm(column)) > tolerance:
            basis[:, index] = column / norm
    return np.linalg.norm(basis, axis=0) > 0
