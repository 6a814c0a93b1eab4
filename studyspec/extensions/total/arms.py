"""Error-adjusted amounts by arm: the sum of `ppi`'s pseudo-outcome, with the error that comes from the labels alone."""

import numpy as np

from studyspec.analysis.build import AnalysisDesign
from studyspec.correction.labels import labelled_rows, model_labels
from studyspec.correction.missed_errors import allow_for
from studyspec.correction.pseudo_outcome import complete_influence, label_errors, pseudo_outcome
from studyspec.extensions.total.results import ArmAmount
from studyspec.results.measurements import Bounded
from studyspec.stats.layout import linked
from studyspec.stats.variance.interval import t_interval


def arm_amounts(design: AnalysisDesign, sizes: np.ndarray) -> tuple[ArmAmount, ...]:
    """``design`` holds the predictions, and (n,) ``sizes`` are what each row's outcome is multiplied by."""
    labelled, level = labelled_rows(design.rows), design.settings.level
    if labelled.all():
        return ()
    pseudo = pseudo_outcome(design, model_labels(design, labelled, None, {}), None)
    model, blocks, together = pseudo.recalibration, pseudo.sampling.blocks, design.layout.together
    draws = together if blocks is None else linked(together, blocks)
    errors = label_errors(design, pseudo)
    found = []
    for arm, own in (("treated", design.treatment == 1), ("untreated", design.treatment == 0)):
        contrast, count = sizes * own, len(np.unique(draws[labelled & own]))
        influence = complete_influence(pseudo, contrast * (pseudo.values - model.values), contrast)[0]
        error = float(np.linalg.norm(np.bincount(draws, influence))) if count > 1 else np.nan
        adjusted = t_interval(contrast @ pseudo.values, error, max(count - 1, 1), level)
        if count > 1:
            adjusted = allow_for(adjusted, errors.steps(contrast), level)
        found.append(
            ArmAmount(
                arm=arm,
                rows=np.count_nonzero(contrast),
                labels=np.count_nonzero(contrast[labelled]),
                mapped=contrast @ design.outcome,
                adjusted=Bounded(**adjusted.stated().model_dump(exclude={"p_value"})),
            )
        )
    return tuple(found)
