"""The step that chooses what to draw occlusion maps of."""

import numpy as np

from studyspec.analysis.addition import Addition
from studyspec.analysis.evidence import Fits
from studyspec.extensions.occlusion.picture import SHOWN, encoded_nodes, occlusion_picture
from studyspec.extensions.occlusion.results import Occlusion, OcclusionPictures, OcclusionSubject
from studyspec.results.record import keyed
from studyspec.spec.plan import Plan


def occlusion(plan: Plan, fits: Fits) -> Addition:
    """The maps of each predicted node, and of the first learned propensity that each proxy enters."""
    data, subjects, pictures = fits.data, [], []
    for name in encoded_nodes(plan):
        subject, rows, values, columns = _subject(name, fits)
        if subject and len(rows):
            examples = data.measured.readings.examples[str(plan.nodes[name].imagery)].rows
            subjects.append(OcclusionSubject(node=name, of=subject))
            pictures.append(occlusion_picture(plan, data, name, examples[:SHOWN], rows, values, columns))
    if not subjects:
        return Addition()
    return Addition(
        keyed(Occlusion(tuple(subjects))), pictures={Occlusion.key: OcclusionPictures(tuple(pictures))}
    )


def _subject(name: str, fits: Fits) -> tuple[str, np.ndarray, np.ndarray, np.ndarray]:
    if (predicted := fits.data.measured.predictions.get(name)) and "class" not in predicted.assessed.columns:
        rows = np.flatnonzero(np.isfinite(predicted.values))
        return f"the predicted `{name}`", rows, predicted.values[rows], np.empty((len(rows), 0))
    for found in fits.estimates.values():
        design, propensity = found.design, found.fit.nuisances.propensity
        if name in design.plan.proxies and design.plan.strategy.observational and propensity is not None:
            subject = f"the propensity for `{design.plan.treatment}`"
            return subject, design.rows.positions, propensity, design.controls
    return "", np.empty(0), np.empty(0), np.empty(0)
