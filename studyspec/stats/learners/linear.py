"""Ridge, lasso and logistic models, tuned on shared cross-products.

One decomposition serves every penalty and target, and the model that leaves out folds j and k tunes both
fold j and fold k. A probability takes its penalty from the linear fit: a logistic model with curvature w shrinks
like a linear one whose penalty is 1/w times as large, and the linear model's held-out squared error estimates w.
"""

from collections.abc import Callable, Sequence
from functools import partial
from warnings import catch_warnings

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.special import logit

from studyspec.stats.learners.training import Model, Split, Task
from studyspec.stats.linear.glm import fit_glm, probabilities
from studyspec.stats.linear.gram import Gram, chunks, slices
from studyspec.stats.linear.tridiagonal import Tridiagonal, tridiagonal

RIDGE_PENALTIES = np.logspace(4, -6, 31)
"""For each row of the task, on standardised features. Strongest first, so that a tie goes to it."""
LASSO_PENALTIES = np.logspace(0, -2.5, 16)
"""As shares of the smallest penalty that selects nothing."""
_LARGE = 128
_FEW_PENALTIES = 4
"""For more than these, the whole path costs less than solving for each."""
_FREE_PENALTY = 0.1
"""A tenth of one row's weight: it settles collinear columns and separated classes, and shrinks nothing else."""

_Slopes = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From the products of the penalised columns with each other and with the targets, to their slopes."""


def fit_linear(task: Task, splits: Sequence[Split], *, lasso: bool = False) -> list[Model]:
    """One model for each split."""
    gram = Gram(task.X, task.y, task.weights, task.fold)
    design = gram.design(slice(None)) if any(task.binary) else None
    paths: dict[bytes, np.ndarray] = {}

    def path(mask: np.ndarray) -> np.ndarray:
        key = np.packbits(mask).tobytes()
        if key not in paths:
            paths[key] = _solved(
                task, gram, mask, lasso_path if lasso else partial(_ridge_path, task, gram, mask, key)
            )
        return paths[key]

    models = []
    tuned = task.free < task.X.shape[1]
    for split in splits:
        errors = np.zeros((1, task.y.shape[1]))
        if tuned and split.inner:
            errors = np.sum(
                [_squared_errors(task, gram, path(train), held) for train, held in split.inner], axis=0
            )
            errors = errors / sum(task.weights[held].sum() for _, held in split.inner)
        if task.exclusive:
            errors = np.broadcast_to(errors.mean(axis=1, keepdims=True), errors.shape)
        best = errors.argmin(axis=0)
        if lasso and tuned:
            coefficients = path(split.train)[:, best, np.arange(len(best))]
        else:
            coefficients = _solved(task, gram, split.train, partial(ridge_slopes, chosen=best))
        penalties = (LASSO_PENALTIES if lasso else RIDGE_PENALTIES)[best]
        if design is not None:
            _refit_probabilities(
                task, gram, design, split.train, coefficients, penalties, errors.min(axis=0), lasso
            )
        predict = partial(_predict, gram.centre, gram.scale, coefficients, task.binary, task.exclusive)
        models.append(Model(predict, {"penalty": penalties.tolist()} if tuned else {}))
    return models


def _solved(task: Task, gram: Gram, mask: np.ndarray, solve: _Slopes) -> np.ndarray:
    """(1 + p, ..., targets) coefficients. The constant and the free columns are partialled out first."""
    products = gram.over(mask)
    free, size = 1 + task.free, 1 + task.X.shape[1]
    light = np.diag(np.r_[0.0, np.full(free - 1, _FREE_PENALTY)])
    on_free = np.linalg.solve(products[:free, :free] + light, products[:free, free:])
    if free == size:
        return on_free
    rest = products[free:size, free:]
    rest -= products[free:size, :free] @ on_free
    # One divisor for every training set: the best ridge penalty does not grow with the rows.
    rest /= len(mask)
    p = size - free
    slopes = solve(rest[:, :p], rest[:, p:])
    levels = on_free[:, None, p:] if slopes.ndim == 3 else on_free[:, p:]
    return np.concatenate([levels - np.tensordot(on_free[:, :p], slopes, axes=1), slopes])


def _ridge_path(
    task: Task, gram: Gram, mask: np.ndarray, key: bytes, products: np.ndarray, moments: np.ndarray
) -> np.ndarray:
    # The slopes lie in the span of the rows, a much smaller space.
    if 2 * np.count_nonzero(mask) <= len(products):
        span = np.linalg.qr(gram.design(np.flatnonzero(mask))[:, 1 + task.free :].T)[0]
        return np.tensordot(span, ridge_solver(span.T @ products @ span)(span.T @ moments), axes=1)
    solvers = {} if task.memo is None else task.memo
    if key not in solvers:
        solvers[key] = ridge_solver(products)
    return solvers[key](moments)


def _squared_errors(task: Task, gram: Gram, path: np.ndarray, held: np.ndarray) -> np.ndarray:
    """(penalties, targets) weighted sums over the held-out rows."""
    total = np.zeros(path.shape[1:])
    for rows in chunks(np.flatnonzero(held)):
        predicted = np.tensordot(gram.design(rows), path, axes=1)
        if any(task.binary):
            predicted = np.where(task.binary, predicted.clip(0, 1), predicted)
        total += np.tensordot(task.weights[rows], (predicted - task.y[rows, None, :]) ** 2, axes=1)
    return total


def _refit_probabilities(
    task: Task,
    gram: Gram,
    design: np.ndarray,
    train: np.ndarray,
    coefficients: np.ndarray,
    penalties: np.ndarray,
    errors: np.ndarray,
    lasso: bool,
) -> None:
    """Replace the linear coefficients of each probability by logistic ones."""
    products = gram.over(train)
    targets = np.arange(len(penalties))[None] if task.exclusive else np.flatnonzero(task.binary)[:, None]
    for columns in targets:
        y, weights = task.y[:, columns], task.weights * train
        share = np.average(y, axis=0, weights=weights)
        curvature = max(errors[columns[0]] or float(np.mean(share * (1 - share))), 1e-3)
        penalty = np.full(len(coefficients), _FREE_PENALTY)
        used = np.ones(len(penalty), dtype=bool)
        if lasso:  # the lasso chooses the columns, and a lightly penalised logistic model weighs them
            used[1 + task.free :] = coefficients[1 + task.free :, columns].any(axis=1)
            penalty[1 + task.free :] = 1.0
        else:
            penalty[1 + task.free :] = penalties[columns[0]] * len(train) * curvature
        penalty[0] = 1e-3  # keeps the constant finite when the training rows have one class
        kept = np.flatnonzero(used)
        hessian = curvature * products[np.ix_(kept, kept)] + np.diag(penalty[kept])
        # The linear fit, over the curvature, is Fisher's discriminant, which lies close to the logistic one.
        start = coefficients[np.ix_(kept, columns)] / max(curvature, 0.05)
        start[0] = logit(share.clip(1e-3, 1 - 1e-3)) - products[0, kept[1:]] @ start[1:] / products[0, 0]
        coefficients[np.ix_(kept, columns)] = fit_glm(
            design if used.all() else design[:, kept],
            y,
            weights,
            penalty=penalty[kept],
            start=start,
            curvature=hessian,
        ).coefficients


def _predict(
    centre: np.ndarray,
    scale: np.ndarray,
    coefficients: np.ndarray,
    binary: tuple[bool, ...],
    exclusive: bool,
    X: np.ndarray,
) -> np.ndarray:
    slopes = coefficients[1:] / scale[:, None]
    scores = np.empty((len(X), len(binary)))
    for rows in slices(len(X), 512):
        scores[rows] = coefficients[0] + (X[rows] - centre) @ slopes
    if exclusive:
        return probabilities(scores)
    for target in np.flatnonzero(binary):
        scores[:, [target]] = probabilities(scores[:, [target]])
    return scores


def ridge_solver(products: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Given the (p, p) products of features: from their (p, targets) with targets to (p, penalties, targets) slopes."""
    if len(products) < _LARGE:
        return partial(_by_eigenvectors, *np.linalg.eigh(products))
    return partial(_by_tridiagonal, tridiagonal(products))


def _by_eigenvectors(values: np.ndarray, vectors: np.ndarray, moments: np.ndarray) -> np.ndarray:
    shrunk = (vectors.T @ moments)[:, None, :] / (values.clip(min=0)[:, None] + RIDGE_PENALTIES)[:, :, None]
    return np.tensordot(vectors, shrunk, axes=1)


def _by_tridiagonal(reduced: Tridiagonal, moments: np.ndarray) -> np.ndarray:
    solved, _ = reduced.solve(RIDGE_PENALTIES, reduced.rotate(moments))
    return reduced.rotate(np.hstack(list(solved)), back=True).reshape(len(moments), len(RIDGE_PENALTIES), -1)


def ridge_slopes(products: np.ndarray, moments: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """(p, targets) slopes, at each target's index into the penalties."""
    if len(np.unique(chosen)) > _FEW_PENALTIES:
        return ridge_solver(products)(moments)[:, chosen, np.arange(len(chosen))]
    slopes = np.empty_like(moments)
    for index in np.unique(chosen):
        shifted = products.copy()
        shifted[np.diag_indices_from(shifted)] += RIDGE_PENALTIES[index]
        slopes[:, chosen == index] = dposv(shifted.T, moments[:, chosen == index], 1, overwrite_a=True)[1]
    return slopes


def lasso_path(products: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """(p, penalties, targets) slopes, from the (p, p) products of features and (p, targets) with targets."""
    from sklearn.linear_model import lasso_path as solve

    # The solver wants rows, and any rows with these cross-products give the same path.
    values, vectors = np.linalg.eigh(products)
    kept = values > 1e-10 * max(values[-1], 1e-10)
    root, vectors = np.sqrt(values[kept]), vectors[:, kept]
    rows = np.asfortranarray((vectors * root).T)
    slopes = np.zeros((len(products), len(LASSO_PENALTIES), moments.shape[1]))
    for target, moment in enumerate(moments.T):
        if kept.any() and (largest := np.abs(moment).max()) > 0:
            penalties, y = LASSO_PENALTIES * largest / len(root), moment @ vectors / root
            # Checking the input again for each penalty would take longer than solving.
            ready = {"precompute": rows.T @ rows, "Xy": y @ rows, "check_input": False}
            # The weakest penalties may stop short, and are judged as they are.
            with catch_warnings(action="ignore"):
                slopes[:, :, target] = solve(rows, y, alphas=penalties, **ready)[1]
    # The first penalty selects nothing. Rounding error there would choose a column, and rank equal predictions by it.
    slopes[:, 0] = 0
    return slopes
