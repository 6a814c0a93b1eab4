"""A small network on features, and two penalties that keep its errors from biasing an effect.

Adversarial debiasing (Gordon et al. 2023) rewards the network when a regression cannot predict the treatment from
its errors. A linear adversary's best reply has a closed form, which explains the squared correlation of the two.
The network is therefore trained against that reply, which needs no alternating steps and cannot oscillate.

The quantile penalty (Ratledge et al. 2022) is the largest squared mean error among quantiles of the label. It undoes
the shrinkage of predictions towards the mean.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from studyspec.imagery.encoders.device import exact_torch
from studyspec.measurement.cases import Cases
from studyspec.measurement.components import leading_components
from studyspec.measurement.uncertainty import UncertainModel
from studyspec.spec.indirect import Debias
from studyspec.stats.layout import compact
from studyspec.stats.linear.least_squares import partial_out

Tensor = Any
Penalty = Callable[[Tensor], Tensor]
"""Of the training rows' errors, in standard deviations of the label or in probability."""

_HIDDEN = 8
_MOST_INPUTS = 32
_DECAYS = (1e-1, 1e-2, 1e-3)
_STEPS = 150


def fit_network(
    features: np.ndarray, cases: Cases, blocks: np.ndarray, debias: Debias | None, rng: np.random.Generator
) -> UncertainModel:
    """Predicts (m, 2): with the penalty, and without. Weight decay is tuned on a quarter of the ``blocks``."""
    torch = exact_torch()
    binary, reduce = cases.kind == "binary", leading_components(features, _MOST_INPUTS)
    centre, spread = (0.0, 1.0) if binary else (cases.truth.mean(), cases.truth.std() or 1.0)
    inputs, truth = torch.tensor(reduce(features)), torch.tensor((cases.truth - centre) / spread)

    def errors(weights: Tensor) -> Tensor:
        outputs = _forward(weights, inputs)
        return (outputs.sigmoid() if binary else outputs) - truth

    def loss(weights: Tensor, x: Tensor, y: Tensor) -> Tensor:
        measure = "binary_cross_entropy_with_logits" if binary else "mse_loss"
        return getattr(torch.nn.functional, measure)(_forward(weights, x), y)

    def decayed(decay: float, x: Tensor, y: Tensor) -> Callable[[Tensor], Tensor]:
        return lambda weights: loss(weights, x, y) + decay * weights[1:].square().sum()

    start = torch.tensor(rng.normal(size=1 + (1 + _HIDDEN) * inputs.shape[1] + 2 * _HIDDEN) * 0.2)
    groups = compact(blocks) if np.ptp(blocks) else np.arange(len(blocks))
    held = torch.tensor(rng.permutation(groups.max() + 1)[groups] % 4 == 0)
    tried = {
        decay: _minimise(decayed(decay, inputs[~held], truth[~held]), start, _STEPS // 3) for decay in _DECAYS
    }
    decay = min(tried, key=lambda decay: float(loss(tried[decay], inputs[held], truth[held])))
    objective = decayed(decay, inputs, truth)
    plain = debiased = _minimise(objective, tried[decay], _STEPS // 3)
    if debias:
        penalty = _adversary(debias, cases, torch) if debias.adversary else _quantiles(debias, cases, torch)
        debiased = _minimise(lambda weights: objective(weights) + penalty(errors(weights)), plain, _STEPS)

    def predict(rows: np.ndarray) -> np.ndarray:
        outputs = torch.column_stack(
            [_forward(weights, torch.tensor(reduce(rows))) for weights in (debiased, plain)]
        )
        return outputs.sigmoid().numpy() if binary else centre + spread * outputs.numpy()

    def variance(rows: np.ndarray) -> np.ndarray:
        """Under dropout of the last layer's inputs at any rate, up to a factor: the limit of Monte Carlo draws."""
        reduced = torch.tensor(reduce(rows))
        _, direct, hidden, second = _last_layer(debiased, reduced)
        return (reduced.square() @ direct.square() + hidden.square() @ second.square()).numpy()

    return UncertainModel(predict, {"weight_decay": decay}, variance)


def _forward(weights: Tensor, inputs: Tensor) -> Tensor:
    """A linear model plus one hidden layer. All parameters are one vector, which starts with the constant."""
    constant, direct, hidden, second = _last_layer(weights, inputs)
    return constant + inputs @ direct + hidden @ second


def _last_layer(weights: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The constant, the inputs' weights, the hidden units' values and their weights."""
    size = inputs.shape[1]
    constant, direct, first, shifts, second = weights.split([1, size, size * _HIDDEN, _HIDDEN, _HIDDEN])
    return constant, direct, (inputs @ first.view(size, _HIDDEN) + shifts).tanh(), second


def _minimise(objective: Callable[[Tensor], Tensor], start: Tensor, steps: int) -> Tensor:
    """By L-BFGS on all rows at once, so that the result depends on no order of batches."""
    from scipy.optimize import minimize

    def value_and_gradient(position: np.ndarray) -> tuple[float, np.ndarray]:
        weights = start.new_tensor(position).requires_grad_()
        value = objective(weights)
        value.backward()
        return value.item(), weights.grad.numpy()

    found = minimize(
        value_and_gradient, start.numpy(), jac=True, method="L-BFGS-B", options={"maxiter": steps}
    )
    return start.new_tensor(found.x)


def adversary_target(cases: Cases) -> np.ndarray:
    """(n,) the adversary's column less what its controls explain among the labelled rows."""
    target, given, rows = cases.columns["adversary"], cases.columns["given"], cases.labelled
    weights = cases.weights[rows]
    left = target - given @ partial_out(
        [target[rows], *given[rows].T], given[rows, :0], None, weights
    ).slopes(weights)
    return left - np.average(left[rows], weights=weights)


def _adversary(debias: Debias, cases: Cases, torch: Any) -> Penalty:
    shares, target = torch.tensor(cases.weights / cases.weights.sum()), torch.tensor(adversary_target(cases))
    target = target / (shares @ target.square() + 1e-300).sqrt()

    def penalty(errors: Tensor) -> Tensor:
        variance = shares @ (errors - shares @ errors).square()
        return (debias.weight or 100) * (shares @ (errors * target)).square() / (variance + 1e-12)

    return penalty


def _quantiles(debias: Debias, cases: Cases, torch: Any) -> Penalty:
    assert debias.quantiles is not None
    edges = np.quantile(cases.truth, np.arange(1, debias.quantiles) / debias.quantiles)
    bins = compact(cases.truth.astype(int) if cases.kind == "binary" else np.searchsorted(edges, cases.truth))
    members = (bins == np.arange(bins.max() + 1)[:, None]) * cases.weights
    means = torch.tensor(members / members.sum(axis=1, keepdims=True))
    return lambda errors: (debias.weight or 5) * (means @ errors).square().max()
