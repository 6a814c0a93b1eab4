"""From a Plan to the design of each analysis, with the checks that need data."""

from dataclasses import replace

import numpy as np
import pandas as pd

from studyspec import progress
from studyspec.analysis.build import build_design
from studyspec.analysis.cache import Cache
from studyspec.analysis.evidence import Data
from studyspec.analysis.intervals import require_varying_outcome
from studyspec.analysis.rows import select_rows
from studyspec.checks.review import Review
from studyspec.data.load import load_sample
from studyspec.data.sample import Sample
from studyspec.errors import StudyError
from studyspec.extensions.blind.blinding import blinded
from studyspec.extensions.simulation.undrawn import with_drawn_treatments
from studyspec.measurement.measure import measure
from studyspec.memory import release_freed
from studyspec.methods import METHODS
from studyspec.pipeline.blas import one_blas_thread
from studyspec.spec.plan import Plan


@one_blas_thread()
def prepare(
    plan: Plan,
    review: Review,
    given: pd.DataFrame | None,
    *,
    blind: bool = False,
    to_simulate: bool = False,
    scheduler: str | None = None,
    sample: Sample | None = None,
) -> Data:
    """Raises StudyError where no analysis can go on; a fault in one analysis is only recorded.

    ``sample`` is the table, if the caller has loaded it already.
    """
    to_load, hidden = plan, set[str]()
    if blind:
        masked = blinded(plan)
        plan, to_load, hidden = masked.plan, masked.for_loading, masked.hidden
    if sample is None:
        with progress.step("Reading the data"):
            draws = blind or to_simulate or plan.draws_at_random
            sample = load_sample(to_load, given, hidden=hidden, ordered=draws or "if located")
    if to_simulate:
        sample = with_drawn_treatments(plan, sample)
    known = list(review.findings)
    review.run("on_sample", plan, sample)
    if any(finding.blocks and not finding.analysis and finding not in known for finding in review.findings):
        raise StudyError(review.findings)
    measured = measure(plan, sample, hidden=hidden, scheduler=scheduler)
    release_freed(len(sample))
    # An analysis may be fitted on its predictions and on its corrected values.
    designs, cache = {}, Cache(first=2 * len(plan.analyses))
    withheld = review.withheld(plan)
    for name, analysis in plan.analyses.items():
        # What goes wrong in an analysis that is already refused follows from that, and is not news.
        with (Review(plan.study) if name in withheld else review).collecting(name):
            for method in METHODS:
                if method.require_data:
                    method.require_data(analysis, sample, measured)
            design = build_design(select_rows(plan, analysis, sample, measured, cache=cache))
            if not (blind or to_simulate):
                require_varying_outcome(design)
            designs[name] = replace(design, outcome=np.zeros(len(design))) if blind else design
    data = Data(sample, measured, designs, blind, cache)
    with progress.step("Checking the data"):
        review.run("on_data", plan, data)
    return data
