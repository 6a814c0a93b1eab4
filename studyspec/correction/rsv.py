"""`rsv`: Rambachan, Singh and Viviano's estimator for a remotely sensed outcome that is a class.

Given the true outcome, the prediction R is taken to depend on neither the treatment nor whether a row has a label.
Labels may then be chosen by their value, or come from one arm or another place. For any representation H(R),

    θ = (the effect on H) / (E[H | label 1] - E[H | label 0]).

That is `calibration` with H for the prediction. What this module adds is the efficient H, the J test, and
maps of several classes.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from studyspec.analysis.build import AnalysisDesign
from studyspec.analysis.estimate import Estimate
from studyspec.correction.calibration import Calibration, fitted, reported, too_few_labels, unshrunk
from studyspec.correction.calibration_labels import LabelSet, label_sets
from studyspec.correction.calibration_line import Line, fit_lines
from studyspec.correction.comparisons import attempt
from studyspec.data.values import is_binary, numbers
from studyspec.errors import invalid_data
from studyspec.stats.layout import first_rows, group_sums
from studyspec.stats.variance.interval import interval, t_interval

_FEWEST_IN_CLASS = 5


def remotely_sensed(design: AnalysisDesign) -> Estimate:
    labels = max(label_sets(design), key=len, default=None)
    if labels is None:
        raise too_few_labels(design)
    if design.plan.nodes[design.plan.outcome].categorical and len(np.unique(labels.untransformed[1])) > 2:
        return _several_classes(design, labels)
    if not is_binary(labels.truth):
        raise invalid_data(
            f"`rsv` is for a 0/1 outcome, but the labels of `{design.plan.outcome}` have other values",
            "If they are classes, give the node `categorical: true`. For an amount use `correction: calibration`, "
            "which also allows labels that were chosen by their value.",
            design.plan.at("correction"),
        )
    simple = fitted(design, labels)
    first = unshrunk(design, simple, trusted=True)
    if len(np.unique(np.r_[design.outcome, labels.predicted])) <= 2:  # every H is then a line in R
        return reported(first, design, simple, method="rsv")
    own, theirs = _efficient(design, labels, first.interval.estimate)
    efficient = fitted(design, replace(labels, predicted=theirs))
    found = unshrunk(replace(design, outcome=own), efficient, trusted=True)
    if design.brief:
        return found
    fields = {"simple_estimate": first.interval.estimate}
    if not (simple.rejected or efficient.rejected):
        fields |= _j_test(design, own, simple, efficient, found.interval.estimate)
    return reported(found, design, efficient, method="rsv", **fields)


def _several_classes(design: AnalysisDesign, labels: LabelSet) -> Estimate:
    """H marks the mapped class, and ``M[k] = E[H | class k]`` is the confusion matrix by true class.

    ``H M⁻¹`` then has the mean of the true class's marks, and with v the outcome's value in each class,
    ``ỹ = H M⁻¹ v`` that of the outcome. With θₖ the effect on the share of class k, a label of that class has the
    influence ``-θₖ (ỹᵢ - vₖ) / nₖ``.
    """
    node, (mapped, true) = design.plan.outcome, labels.untransformed
    classes, codes, counts = np.unique(true, return_inverse=True, return_counts=True)
    own, theirs = ((each[:, None] == classes) * 1.0 for each in (numbers(design.rows.frame[node]), mapped))
    weights = labels.weights / np.bincount(codes, labels.weights)[codes]
    confusion = group_sums(codes, theirs, weights)
    unknown = not own.any(axis=1).all() or not theirs.any(axis=1).all()
    if unknown or counts.min() < _FEWEST_IN_CLASS or np.linalg.matrix_rank(confusion) < len(classes):
        raise invalid_data(
            f"the labels of `{node}` cannot tell how each of its classes is mapped",
            f"`rsv` needs {_FEWEST_IN_CLASS} labels of every class, and a map that tells them all apart.\n"
            "Label the rare classes, or merge them in both the map and the labels.",
            design.plan.at("correction"),
        )
    inverse, values = np.linalg.inv(confusion), labels.truth[first_rows(codes)]
    shares = [
        design.plan.estimator.fit(replace(design, outcome=marks, brief=True)).effect.estimate
        for marks in (own @ inverse).T
    ]
    labels = replace(labels, predicted=theirs @ inverse @ values, variance=None, instrument=None)
    contrast = weights * np.array(shares)[codes]
    influence = -contrast * (labels.predicted - labels.truth) * np.sqrt(counts / (counts - 1))[codes]
    error = interval(0.0, influence, labels.layout, labels.dependence, 0.95, contrast=contrast)
    added = np.diag([0, error.std_error**2])
    shifted = fit_lines(labels, shifted=True, bounds=False)
    calibration = Calibration(
        (Line(1.0, 0.0, added, error.df),),
        tuple(replace(line, covariance=line.covariance + added) for line in shifted),
        replace(labels, regions=None),
    )
    found = unshrunk(replace(design, outcome=own @ inverse @ values), calibration, trusted=True)
    return reported(found, design, calibration, method="rsv", label_error="none")


def representation(
    outcome: np.ndarray,
    treated: np.ndarray,
    analysed: np.ndarray,
    labelled: np.ndarray,
    arms: tuple[float, float],
    classes: tuple[float, float],
    effect: float,
) -> np.ndarray:
    """The efficient H, from the probabilities, given R, of y: a label of 1; d: treatment; e: analysis; o: a label.

    With ``arms`` (a₀, a₁) and ``classes`` (b₀, b₁) the shares of all rows, and t a first estimate of the effect,

        H = o (y/b₁ - (1-y)/b₀) / [e (d/a₁² + (1-d)/a₀²) + t² o (y/b₁² + (1-y)/b₀²)].
    """
    signal = labelled * (outcome / classes[1] - (1 - outcome) / classes[0])
    of_arms = analysed * (treated / arms[1] ** 2 + (1 - treated) / arms[0] ** 2)
    of_labels = labelled * (outcome / classes[1] ** 2 + (1 - outcome) / classes[0] ** 2)
    return signal / (of_arms + effect**2 * of_labels)


def _efficient(design: AnalysisDesign, labels: LabelSet, effect: float) -> tuple[np.ndarray, np.ndarray]:
    """H in the analysis's rows and in the labelled rows, with each probability a logit in R.

    The two sets of rows are stacked. By Bayes' rule the ratio of o to e, which is all that H needs of them, is the
    same as if a row that is in both were counted once. A dose is split at its mean.
    """
    from sklearn.linear_model import LogisticRegression

    size, scores = len(design), np.r_[design.outcome, labels.predicted]
    scores = ((scores - scores.mean()) / scores.std())[:, None]
    treated, analysed = design.treatment > design.treatment.mean(), np.arange(len(scores)) < size

    def probability(target: np.ndarray, rows: slice) -> np.ndarray:
        # The slight penalty keeps the logit finite where R separates the classes.
        model = LogisticRegression(C=10, solver="newton-cholesky", tol=1e-10).fit(scores[rows], target)
        return np.asarray(expit(model.decision_function(scores)))

    def shares(mask: np.ndarray) -> tuple[float, float]:
        return np.count_nonzero(~mask) / len(scores), np.count_nonzero(mask) / len(scores)

    in_analysis = probability(analysed, slice(None))
    values = representation(
        probability(labels.truth, slice(size, None)),
        probability(treated, slice(size)),
        in_analysis,
        1 - in_analysis,
        shares(treated),
        shares(labels.truth == 1),
        effect,
    )
    values /= values.std()
    return values[:size], values[size:]


def _j_test(
    design: AnalysisDesign, own: np.ndarray, simple: Calibration, efficient: Calibration, effect: float
) -> dict[str, float]:
    """Both representations estimate θ, so the treatment has no effect on ``G = H/b_H - R/b_R``.

    ``J = δ_G² / (Var δ_G + θ² Var b_G)``, with one degree of freedom.
    """
    assert simple.labels is not None and efficient.labels is not None
    of_h, of_r = efficient.assumed[0].slope, simple.assumed[0].slope
    difference = efficient.labels.predicted / of_h - simple.labels.predicted / of_r
    (line,) = fit_lines(replace(simple.labels, predicted=difference), shifted=False, bounds=False)
    tried = attempt(replace(design, outcome=own / of_h - design.outcome / of_r, brief=True))
    if isinstance(tried, str) or not tried.interval.std_error > 0:
        return {}
    gap, error = tried.interval.estimate, np.sqrt(tried.interval.std_error**2 + line.variance(effect))
    test = t_interval(gap, error, min(line.df, tried.interval.df), 0.95)
    return {"j_statistic": (gap / error) ** 2, "j_p_value": test.p_value}
