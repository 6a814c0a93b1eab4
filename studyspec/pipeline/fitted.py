"""One analysis of a run, as `result["main"]` gives it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from studyspec.analysis.estimate import Estimate
from studyspec.errors import StudyspecError
from studyspec.findings import Finding
from studyspec.results.analysis import AnalysisResult
from studyspec.results.frames import frames, named_rows, pick
from studyspec.results.intervals import Adjustment, Estimated, Stated, VarianceMethod
from studyspec.results.record import AnyEntry
from studyspec.stats.variance.interval import t_interval


@dataclass(frozen=True, repr=False, eq=False)
class FittedAnalysis:
    """The estimate of one analysis, with its interval, diagnostics and findings.

    Examples
    --------
    >>> import pandas as pd, studyspec as ss
    >>> table = pd.DataFrame({"d": [0, 1] * 20, "y": [0, 2, 1, 4, 2, 3, 1, 3] * 5})
    >>> main = ss.fit("y ~ d", table)["main"]
    >>> round(main.estimate, 2), round(main.std_error, 2), main.n
    (2.0, 0.23, 40)
    """

    name: str
    """The analysis's name in the study."""
    findings: Sequence[Finding]
    """Its own, those of its nodes, and those of the whole study."""
    _result: AnalysisResult
    _found: Estimate

    @property
    def estimate(self) -> float:
        """The headline, corrected for prediction error where a node has labels."""
        return self._result.estimate

    @property
    def std_error(self) -> float:
        """Its standard error, after every adjustment."""
        return self._result.std_error

    @property
    def conf_low(self) -> float:
        """The lower end of the confidence interval."""
        return self._result.conf_low

    @property
    def conf_high(self) -> float:
        """The upper end of the confidence interval."""
        return self._result.conf_high

    @property
    def p_value(self) -> float:
        """Two-sided, against no effect."""
        return self._result.p_value

    @property
    def level(self) -> float:
        """The confidence level, such as 0.95."""
        return self._result.level

    @property
    def df(self) -> float:
        """The degrees of freedom of the interval's t distribution; infinite for the normal."""
        return self._result.df

    @property
    def n(self) -> int:
        """The number of rows that the estimate rests on."""
        return self._result.n

    @property
    def estimand(self) -> str:
        """What was estimated, such as `att`."""
        return self._result.estimand

    @property
    def estimator(self) -> str:
        """What ran, after any alias or default was resolved."""
        return self._result.estimator

    @property
    def method(self) -> VarianceMethod:
        """How the variance was made: its `name`, `clusters_by`, `clusters` and so on."""
        return self._result.method

    @property
    def adjustments(self) -> list[Adjustment]:
        """Each data-dependent rule that moved the estimate or its interval; empty where none did."""
        return list(self._result.adjustments)

    @property
    def comparisons(self) -> pd.DataFrame:
        """The same effect estimated in other ways, such as `naive`, indexed by name."""
        return _estimates(self._result.comparisons)

    @property
    def terms(self) -> pd.DataFrame:
        """Further effects, such as interactions with the treatment, indexed by name."""
        return _estimates(self._result.terms)

    @property
    def diagnostics(self) -> dict[str, AnyEntry]:
        """The typed record that each method added, by its key in `results.json`, such as `event_study`."""
        return {**self._result.diagnostics, **self._result.entries}

    @property
    def frames(self) -> dict[str, pd.DataFrame]:
        """Every table in the diagnostics, by the name that `frame` takes."""
        return frames(self.diagnostics)

    @property
    def influence(self) -> pd.Series | None:
        """Each used row's part in the estimate's error, indexed by its position in the input, from zero.

        The estimate less the truth is about their sum: they are the influence function over `n`. For independent
        rows, the root of their sum of squares is the standard error before small-sample corrections and
        `adjustments`. None for an estimator whose interval comes from refits, such as a synthetic control.
        """
        found = self._found
        if (values := found.fit.effect.influence) is None:
            return None
        used = found.used
        positions = found.design.rows.frame.index[used].rename("row")
        return pd.Series(values[used], positions, name="influence").sort_index()

    def confint(self, level: float | None = None) -> tuple[float, float]:
        """The confidence interval.

        Parameters
        ----------
        level : float, optional
            Between 0 and 1. By default the analysis's own.

        Returns
        -------
        tuple of float
            The lower and the upper end.

        Raises
        ------
        StudyspecError
            For another level, if the interval is not the estimate plus or minus t standard errors.

        Examples
        --------
        >>> import pandas as pd, studyspec as ss
        >>> table = pd.DataFrame({"d": [0, 1] * 20, "y": [0, 2, 1, 4, 2, 3, 1, 3] * 5})
        >>> [round(end, 2) for end in ss.fit("y ~ d", table)["main"].confint(0.9)]
        [1.61, 2.39]
        """
        if level is None or level == self.level:
            return self.conf_low, self.conf_high
        if not 0 < level < 1:
            raise StudyspecError(f"`level` must lie between 0 and 1, such as 0.9, but it is {level}.")
        if not is_t_interval(self._result, self.df, self.level):
            raise StudyspecError(
                f"The interval of `{self.name}` does not follow from its standard error alone. "
                f"Run the analysis again with `level: {level}`."
            )
        other = t_interval(self.estimate, self.std_error, self.df, level)
        return other.conf_low, other.conf_high

    def frame(self, name: str) -> pd.DataFrame:
        """One table of the diagnostics.

        Parameters
        ----------
        name : str
            Its path in `results.json`, such as `event_study.effects`, or a first part of that which no other
            table shares, such as `event_study`. `frames` has them all.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> import numpy as np, pandas as pd, studyspec as ss
        >>> table = pd.DataFrame({"id": np.repeat(range(40), 4), "year": [2001, 2002, 2003, 2004] * 40})
        >>> table["d"] = (table.id < 20) & (table.year >= 2003)
        >>> table["y"] = table.d + np.random.default_rng(0).normal(size=160)
        >>> main = ss.fit("y ~ d", table, strategy="did", unit="id", time="year")["main"]
        >>> "conf_low" in main.frame("event_study.effects")
        True
        """
        return pick(self.frames, name)

    def summary(self) -> str:
        """What ran, the estimates, the adjustments and the findings.

        Returns
        -------
        str
            Text to print. At a prompt or in a notebook it also shows as it prints.

        Examples
        --------
        >>> import pandas as pd, studyspec as ss
        >>> table = pd.DataFrame({"d": [0, 1] * 20, "y": [0, 2, 1, 4, 2, 3, 1, 3] * 5})
        >>> print(ss.fit("y ~ d", table)["main"].summary())  # doctest: +ELLIPSIS
        main: y ~ d
        ...
           Estimate  Std. error    95% interval       p
        -----------------------------------------------
        d     2.000       0.229  [1.536, 2.464]  <0.001...
        """
        from studyspec.report.text import analysis_text

        return _Text(analysis_text(self.name, self._result, self.findings, list(self.frames)))

    def to_model(self) -> AnalysisResult:
        """Its whole entry in `results.json`.

        Returns
        -------
        AnalysisResult
            A frozen pydantic model.

        Examples
        --------
        >>> import pandas as pd, studyspec as ss
        >>> table = pd.DataFrame({"d": [0, 1] * 20, "y": [0, 2, 1, 4, 2, 3, 1, 3] * 5})
        >>> ss.fit("y ~ d", table)["main"].to_model().formula
        'y ~ d'
        """
        return self._result

    def __repr__(self) -> str:
        return str(self.summary())


def is_t_interval(entry: Stated, df: float, level: float) -> bool:
    """Whether its interval is the estimate ± t standard errors. A ``df`` of NaN is a stored infinity."""
    usual = t_interval(entry.estimate, entry.std_error, math.inf if math.isnan(df) else df, level)
    return (
        math.dist((entry.conf_low, entry.conf_high), (usual.conf_low, usual.conf_high)) <= 1e-6 * usual.width
    )


class _Text(str):
    """Shown at a prompt with its line breaks, and without quotes."""

    def __repr__(self) -> str:
        return self[:]


def _estimates(entries: Mapping[str, Estimated]) -> pd.DataFrame:
    return named_rows(entries).reindex(columns=[*Stated.model_fields, "df"])
