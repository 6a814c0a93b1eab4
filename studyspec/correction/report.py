"""How the labels corrected the estimate for prediction error, and what that assumes."""

import math

from studyspec.correction.results import Correction
from studyspec.report import wording
from studyspec.report.blocks import Assumption, Citation, Context, Facts, Paragraph, Part, Section, Step
from studyspec.report.citations import AIPW, PPI
from studyspec.wording import counted, listed

DEBIAS = Citation(
    "Kluger et al.",
    2025,
    "Prediction-powered inference with imputed covariates and nonuniform sampling",
    "arXiv:2501.18577",
)
PPI_PLUS = Citation(
    "Angelopoulos, Duchi and Zrnic", 2023, "PPI++: efficient prediction-powered inference", "arXiv:2311.01453"
)
FIELLER = Citation(
    "Fieller",
    1954,
    "Some problems in interval estimation",
    "Journal of the Royal Statistical Society B 16(2)",
)
FULLER = Citation("Fuller", 1987, "Measurement error models", "Wiley")
RSV = Citation(
    "Rambachan, Singh and Viviano",
    2024,
    "Program evaluation with remotely sensed outcomes",
    "arXiv:2411.10959",
)
_STATED = (
    "The shrinkage of the predictions of {nodes} was undone with a slope or rates of error that the study states, and "
    f"their stated uncertainty was carried into the interval ({FIELLER})."
)
_LINES = ("calibration", "rsv")
_METHODS: dict[str, tuple[str, tuple[Citation, ...]]] = {
    "ppi": (
        "Prediction error in {nodes} was corrected with {labels} by studyspec's own form of prediction-powered "
        f"inference, a doubly robust pseudo-outcome ({AIPW}): the predictions were recalibrated on the labels, "
        "and each labelled row's error was added back, weighted by its inverse labelling probability. "
        f"Unlike the published method ({PPI}), it recalibrates, can estimate those probabilities, and allows for "
        "dependent rows.",
        (AIPW, PPI),
    ),
    "predict-then-debias": (
        "Prediction error in {nodes} was corrected with {labels} by predict-then-debias, with the weight of the "
        f"predictions tuned for precision ({DEBIAS}). Its interval is studyspec's own, from influence values in "
        "place of that paper's bootstrap.",
        (DEBIAS,),
    ),
    "ppi++": (
        f"Prediction error in {{nodes}} was corrected with {{labels}} by PPI++ ({PPI_PLUS}).",
        (PPI_PLUS,),
    ),
    "calibration": (
        "The shrinkage of the predictions of {nodes} was undone with a line fitted to {labels}, and the slope's "
        f"uncertainty was carried into the interval ({FIELLER}).",
        (FIELLER,),
    ),
    "rsv": (
        "The effect on {nodes} is that on a representation of its predictions, scaled by how that representation "
        f"differs between the true classes of {{labels}} ({RSV}). The interval carries that scale's uncertainty "
        f"({FIELLER}).",
        (RSV, FIELLER),
    ),
    "labels": ("Every row had a true value of {nodes}, so the predictions were not used.", ()),
}


def section(value: Correction, context: Context) -> Section:
    sentence, citations = _METHODS[value.method]
    if value.labels_from == "stated":
        sentence = _STATED
    sentence = sentence.format(nodes=listed(value.nodes), labels=counted(value.labels, "label"))
    if noisy := [name for name, declared in value.label_noise.items() if declared]:
        sentence += (
            f" The noise declared for the labels of {listed(noisy)} was removed by the method of moments"
        )
        sentence += f" ({FULLER})."
        citations = (*citations, FULLER)
    caveat = ""
    if value.method in _LINES:
        place = "here" if value.method == "calibration" and value.shift else "in both arms"
        source = "slope is" if value.labels_from == "stated" else "labels are"
        caveat = f"It assumes that the predictions err alike {place} and where the {source} from."
    omitted = [
        Paragraph(f"There is no {name.replace('_', '-')} estimate: {reason.rstrip('.')}.")
        for name, reason in value.omitted.items()
    ]
    return Section(
        Step.ESTIMATION,
        "Correction for prediction error",
        [Paragraph(sentence), Facts(_facts(value)), _worth(value), *omitted],
        [*_assumptions(value), *_noise_assumptions(value)],
        sentence,
        citations,
        caveat,
    )


def _facts(value: Correction) -> dict[str, object]:
    groups, effective = value.labelled_groups, value.effective_labels
    labelled = value.labels if value.labels_in_analysis is None else value.labels_in_analysis
    return {
        "Labelled rows": f"{labelled:,} of {value.rows:,}" + (f", in {groups:,} groups" if groups else ""),
        "Labels outside the analysis": value.labels - labelled or None,
        "Labelling probability": _probability(value),
        "Labels' worth after weighting": round(effective)
        if effective and effective < 0.95 * value.labels
        else None,
        "Held-out R² after recalibration": value.r2,
        "Weight of the predictions": value.prediction_weight,
        "Weight of the labels' own estimate": value.labels_only_weight,
        "Slope of prediction on truth": wording.with_bounds(value.slope) if value.slope else None,
        "Held fixed for that slope": listed(value.held_fixed),
        "Slopes that the interval spans": " to ".join(
            wording.number(end, 3) for end in value.slope_range or ()
        ),
        "Regions whose spread is carried": value.regions,
        "Shift with the treatment, with its 95% interval": wording.with_bounds(value.shift)
        if value.shift
        else None,
        "Share of it that the estimate removes": value.shift_weight,
        "Estimate on the simple representation": value.simple_estimate,
        "p-value of the J test": value.j_p_value,
    }


def _probability(value: Correction) -> str | None:
    if value.probability_range is None:
        return None
    span = " to ".join(dict.fromkeys(wording.percent(bound, 1) for bound in value.probability_range))
    if value.probability == "known":
        return f"{span}, as declared"
    causes = value.probability_varies_with
    return f"{span}, estimated; " + (
        f"it varies with: {'; '.join(causes)}" if causes else "no unevenness was found"
    )


def _worth(value: Correction) -> Paragraph | None:
    worth = value.label_worth
    if worth is None or not math.isfinite(worth) or value.method in ("labels", *_LINES):
        return None
    if worth > 1.1:
        return Paragraph(
            f"Labels alone would need about {wording.number(worth, 2)} times as many to be as precise."
        )
    text = "The predictions add little precision to the labels here."
    if worth < 0.9 and value.probability_varies_with:
        text += (
            " The estimate on labels alone is more precise because it takes them as they fell. The corrected one "
            "weights them to stand for all the rows, as it must where they are uneven."
        )
    return Paragraph(text)


def _assumptions(value: Correction) -> list[Assumption]:
    if value.method == "labels":
        return []
    if value.method in _LINES:
        if value.shift is None and value.j_p_value is None:
            return [Assumption(value.assumption, "untestable", "It takes labels in every arm to test.")]
        evidence = "The labelled rows test the treatment's part in it, but not that it holds in other rows."
        return [Assumption(value.assumption, "tested", evidence, "calibration-rejected")]
    evidence = (
        "They are the study's own." if value.probability == "known" else "No probabilities were declared."
    )
    return [
        Assumption(value.assumption, "untestable", evidence),
        Assumption("Every group that is compared has labels.", "tested", check="labels-miss-group"),
    ]


def _noise_assumptions(value: Correction) -> list[Assumption]:
    return [
        Assumption(
            f"The labels of `{name}` have noise of the declared variance, unrelated to the truth and to all else.",
            "untestable",
            "It is the study's own `label_variance`.",
        )
        if declared
        else Assumption(
            f"The labels of `{name}` are exact, with no noise of their own.",
            "untestable",
            "Noise in them, as in a survey's mean, biases the effect. Declare it with `label_variance`.",
        )
        for name, declared in value.label_noise.items()
    ]


PARTS = (Part(Correction, section, "diagnostics"),)
