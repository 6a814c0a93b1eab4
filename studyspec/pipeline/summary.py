"""A run as `results.json` and `units.parquet`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from studyspec.analysis.addition import Addition
from studyspec.analysis.estimate import Estimate
from studyspec.analysis.evidence import Data, Fits
from studyspec.analysis.outcome_mean import outcome_mean
from studyspec.analysis.rows import Rows
from studyspec.findings import Finding, NotEvaluated
from studyspec.pipeline.blas import one_blas_thread
from studyspec.pipeline.provenance import provenance
from studyspec.registration.deviations import standing
from studyspec.results.analysis import AnalysisResult
from studyspec.results.record import AnyEntry, find
from studyspec.results.study import Results, RunsRecorded, SampleSummary, Variants
from studyspec.spec.plan import Plan
from studyspec.spec.syntax import show

Additions = tuple[tuple[str | None, Addition], ...]


@dataclass(frozen=True)
class Said:
    """What the checks had said by the end of a run."""

    findings: tuple[Finding, ...]
    not_evaluated: tuple[NotEvaluated, ...]
    withheld: Mapping[str, Sequence[str]]
    runs: RunsRecorded | None = None


@one_blas_thread()
def summarise(
    plan: Plan, data: Data, analyses: Mapping[str, AnalysisResult], said: Said, additions: Additions
) -> Results:
    entries = _added(None, additions)
    optional: dict[str, Any] = {}
    if registered := standing(plan, said.findings, said.runs):
        optional["registration"] = registered
    if variants := find(entries, Variants):
        optional["variants"] = variants.root
        del entries[Variants.key]
    return Results(
        studyspec=1,
        name=plan.study.name,
        blind=data.blind,
        analyses=analyses,
        withheld=said.withheld,
        sample=SampleSummary(
            rows=len(data.sample),
            units=int(data.sample.unit.max()) + 1,
            joins=[asdict(count) for count in data.sample.joins],
        ),
        measurements={name: each.assessed.summary for name, each in data.measured.predictions.items()},
        findings=[finding.to_dict() for finding in said.findings],
        not_evaluated=[item.to_dict() for item in said.not_evaluated],
        provenance=provenance(plan, data, [each for _, each in additions]),
        entries=entries,
        **optional,
    )


def _added(name: str | None, additions: Additions) -> dict[str, AnyEntry]:
    """The entries that optional steps gave an analysis, or for None the study."""
    return {key: entry for to, each in additions if to == name for key, entry in each.results.items()}


def analysis_result(name: str, fits: Fits, additions: Additions) -> AnalysisResult:
    found = fits.estimates[name]
    plan = found.design.plan
    stated = {"reference": plan.spec.reference.model_dump()} if plan.spec.reference else {}
    return AnalysisResult(
        **dict(found.interval.estimated()),
        formula=str(replace(plan.formula, dot=False)),
        outcome=show(plan.formula.outcome),
        treatment=show(plan.formula.treatment),
        role=plan.spec.role,
        strategy=plan.strategy.name,
        estimand=plan.estimand,
        estimator=found.fit.estimator or plan.estimator.name,
        correction=plan.correction,
        n=found.size,
        outcome_mean=outcome_mean(found),
        adjusted_for=plan.adjusted_for,
        level=plan.spec.level,
        adjustments=found.adjustments,
        comparisons={key: interval.estimated() for key, interval in found.comparisons.items()},
        terms={key: interval.estimated() for key, interval in found.terms.items()},
        excluded={reason: len(rows) for reason, rows in _exclusions(found.design.rows, found).items()},
        diagnostics=found.diagnostics,
        entries=_added(name, additions),
        **stated,
    )


def _exclusions(rows: Rows, found: Estimate | None) -> dict[str, np.ndarray]:
    """For each reason, the positions in the sample that it was the first to exclude."""
    excluded, left = dict(rows.excluded), np.ones(len(rows), bool)
    for reason, mask in found.fit.excluded.items() if found else ():
        if (mask & left).any():
            excluded[reason] = rows.positions[mask & left]
        left &= ~mask
    return excluded


@one_blas_thread()
def unit_table(plan: Plan, fits: Fits, additions: Additions) -> pd.DataFrame:
    """In the order of the sample, indexed by each row's position in the input."""
    data, spec = fits.data, plan.study.data
    frame = data.measured.frame
    columns: dict[str, Any] = {name: data.sample.table[name] for name in (spec.unit, spec.time) if name}
    for name, values in columns.items():
        if infer_dtype(values).startswith("mixed"):  # a Parquet column has one type
            columns[name] = values.astype(str)
    columns |= data.measured.readings.values
    columns |= {
        name: frame[name] for name, node in plan.nodes.items() if node.vector and name in data.sample.table
    }
    for name, prediction in data.measured.predictions.items():
        columns[name] = prediction.values
        columns |= {f"{name}_{key}": values for key, values in prediction.assessed.columns.items()}
    for _, addition in additions:
        columns |= addition.columns
    for name in plan.analyses:
        design = data.designs.get(name)
        excluded = _exclusions(design.rows, fits.estimates.get(name)) if design else {}
        reasons = [None if name in fits.estimates or (data.blind and design) else "withheld", *excluded]
        reason_of = np.zeros(len(frame), np.intp)
        for code, rows in enumerate(excluded.values(), 1):
            reason_of[rows] = code
        columns[f"{name}_excluded"] = pd.array(reasons, "string").take(reason_of)
        if design and (found := fits.estimates.get(name)) and found.fit.weights is not None:
            columns[f"{name}_weight"] = _in_sample(found.fit.weights, found.design.rows.positions, len(frame))
    return pd.DataFrame(columns, frame.index, copy=False)


def _in_sample(weights: np.ndarray, positions: np.ndarray, size: int) -> np.ndarray:
    return np.asarray(weights, float) if len(positions) == size else np.bincount(positions, weights, size)
