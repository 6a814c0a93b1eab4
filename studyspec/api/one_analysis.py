"""`fit`: a study of one analysis, from keywords."""

from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel

from studyspec.api.studies import FilePath, run
from studyspec.errors import StudyError
from studyspec.pipeline.study import Study
from studyspec.spec.analysis import Correction, Estimand
from studyspec.spec.data import Data
from studyspec.spec.validation import validate

if TYPE_CHECKING:
    import pandas as pd

    from studyspec.pipeline.result import Result

Section = Mapping[str, Any] | BaseModel
"""Keys and values, as in a study file."""

_FIXED = ("studyspec", "data", "analyses")


def fit(
    formula: str,
    data: "pd.DataFrame | FilePath",
    *,
    strategy: str | None = None,
    estimand: Estimand | None = None,
    estimator: str | None = None,
    correction: Correction | None = None,
    dependence: str | Section | None = None,
    level: float | None = None,
    where: str | None = None,
    weights: str | None = None,
    family: Literal["linear", "logit", "poisson"] | None = None,
    learner: Any = None,
    folds: int | None = None,
    repeats: int | None = None,
    trim: float | None = None,
    mediators: str | Sequence[str] | None = None,
    assignment: Section | None = None,
    matching: Section | None = None,
    did: Section | None = None,
    donors: Section | None = None,
    rd: Section | None = None,
    neighbours: Section | None = None,
    spillover: Section | None = None,
    total: bool | Section | None = None,
    heterogeneity: Section | None = None,
    transport: Section | None = None,
    robustness: Section | None = None,
    unit: str | None = None,
    time: str | None = None,
    location: Section | None = None,
    reshape: str | Sequence[str] | Section | None = None,
    derive: Mapping[str, str] | None = None,
    missing: Any = None,
    imagery: Section | None = None,
    dag: str | Sequence[str] | None = None,
    nodes: Section | None = None,
    waive: Section | None = None,
    seed: int | None = None,
    **keys: Any,
) -> "Result":
    """Run a study of one analysis, named `main`.

    Each keyword is the key of that name in a study file, and takes the same values. None leaves it at its default.

    Parameters
    ----------
    formula
        ``"y ~ treatment + controls | fixed effects | treatment ~ instruments"``. A term such as
        ``f(predicted, labels=survey, held_out=True)`` is a prediction, which its labels correct.
    data
        A DataFrame, a GeoDataFrame, or the path of a table.
    strategy
        What identifies the effect, such as ``"randomized"`` or ``"did"``. By default ``"iv"`` with instruments,
        ``"panel"`` with unit effects, and else ``"backdoor"``.
    estimand, estimator, correction
        By default they follow from the strategy and the formula.
    dependence
        ``"auto"`` (the default), ``"independent"``, ``{"cluster": "district"}``, ``{"conley": "20 km"}``,
        ``{"blocks": 12}``, ``{"bootstrap": 999}`` or ``{"scpc": 0.03}``.
    level
        The confidence level; 0.95 by default.
    where, weights
        An expression for the rows to keep, and a column of survey weights.
    family
        The model of a regression.
    learner
        What predicts the treatment and the outcome in a cross-fitted estimator: a name such as ``"forest"``, or
        a scikit-learn estimator.
    folds, repeats, trim
        The cross-fitting, and the propensity score below which rows are left out.
    mediators, assignment, matching, did, donors, rd, neighbours
        The settings of a design.
    spillover, total, heterogeneity, transport, robustness
        Further steps.
    unit, time
        The columns that name each unit and period.
    location
        Such as ``{"x": "lon", "y": "lat"}``. With it, folds and intervals allow for spatial dependence.
    reshape
        Makes a wide table a panel, such as ``["yield_{year}", "rain{year}"]``.
    derive, missing
        New columns as ``{name: expression}``, and the codes that stand for a missing value.
    imagery, dag, nodes, waive, seed
        Those sections of the study.
    **keys
        Any other key of an analysis, of `data` or of the study.

    Returns
    -------
    Result

    Raises
    ------
    StudyError
        On an unwaived error, with the findings.

    Examples
    --------
    >>> main = ss.fit("wealth ~ aid + rainfall", df, dependence={"cluster": "district"})["main"]
    >>> low, high = main.confint()
    >>> low < 0.5 < high
    True
    """
    named = {key: value for key, value in locals().items() if key not in ("formula", "data", "keys")}
    keys |= {key: value for key, value in named.items() if value is not None}
    top = {key: keys.pop(key) for key in list(keys) if key in Study.model_fields and key not in _FIXED}
    rows = {key: keys.pop(key) for key in list(keys) if key in Data.model_fields and key != "where"}
    given: Any = data
    if isinstance(data, str | PathLike):
        rows["table"], given = fspath(data), None
    analyses = {"main": {"formula": formula, **keys}}
    result = run(
        validate(Study, {"studyspec": 1, "name": "fit", **top, "data": rows, "analyses": analyses}),
        data=given,
    )
    if any(finding.blocks for finding in result.findings):
        raise StudyError(result.findings)
    return result
