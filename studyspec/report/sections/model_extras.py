"""Step 7, for the nodes that ask for more: feature sets, debiasing, small areas, hot spots and mapped areas."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from studyspec.data.places import Places
from studyspec.report import citations, glossary, wording
from studyspec.report.blocks import Assumption, Context, Facts, Figure, Paragraph, Section, Step, Table
from studyspec.report.figures import svg
from studyspec.report.figures.maps import area_map
from studyspec.results.measurements import (
    Bounded,
    ByScheme,
    Debiasing,
    FeatureSetScores,
    HeldOutScores,
    HotSpots,
    MappedAreas,
    MeasuredNode,
    SmallAreaFit,
)
from studyspec.wording import counted, listed

_SPOTS = {
    "not significant": "#dfe3e8",
    "high among high": "#d55e00",
    "low among high": "#a6d5f2",
    "low among low": "#0072b2",
    "high among low": "#f5c98f",
}


def sections(context: Context, name: str, summary: MeasuredNode) -> Iterator[Section]:
    if summary.feature_sets:
        yield _feature_sets(context, name, summary.feature_sets)
    if summary.debias:
        yield _debias(name, summary.debias)
    if summary.small_area:
        yield _small_area(name, summary.small_area)
    if summary.lisa:
        yield _lisa(context, name, summary.lisa)
    if summary.area:
        yield _area(name, summary.area)


def held_out_scores(scores: HeldOutScores) -> dict[str, ByScheme]:
    """Those that the node's kind of label has, by the names that `score` takes."""
    named = {"r2": scores.r2, "rmse": scores.rmse, "accuracy": scores.accuracy}
    return {key: by_scheme for key, by_scheme in named.items() if by_scheme is not None}


def score(key: str, value: float | None, scale: float = 0) -> str:
    """Errors are rounded alike, to suit ``scale``."""
    if key in ("bias", "rmse"):
        return wording.to_precision(value, scale / 2)
    if key in ("accuracy", "coverage"):
        return wording.percent(value, 1)
    return wording.fixed(value, 3) if key == "r2" else wording.number(value)


def class_map(
    places: Places | None, values: np.ndarray, classes: Sequence[int | str], name: str
) -> Figure | None:
    if len(classes) > len(svg.COLOURS):
        return None
    numbered = not isinstance(classes[0], str)
    positions = np.where(np.isnan(values), np.nan, np.searchsorted(classes, values)) if numbered else values
    colours = {str(label): svg.colour(index) for index, label in enumerate(classes)}
    return area_map(places, positions, f"The commonest class of `{name}`, as predicted.", classes=colours)


def _feature_sets(context: Context, name: str, sets: Mapping[str, FeatureSetScores]) -> Section:
    key = "r2" if sets["combined"].r2 else "accuracy"
    spec = context.content.plan.nodes[name].indirect
    own = listed(spec.features or [spec.imagery]) if spec else ""
    schemes = list(held_out_scores(sets["combined"])[key])
    rows = [
        (
            own if label == "features" else label,
            entry.features,
            *(score(key, held_out_scores(entry)[key][scheme]) for scheme in schemes),
        )
        for label, entry in sets.items()
    ]
    header = ("Features", "Columns", *(glossary.plain(scheme) for scheme in schemes))
    caption = f"Held-out {'R²' if key == 'r2' else key} on the same folds. The node uses the combination."
    return Section(Step.MODELS, f"`{name}`: feature sets", [Table(header, rows, caption)])


def _debias(name: str, entry: Debiasing) -> Section:
    adversarial = entry.method == "adversarial"
    titles = {"accuracy": "Accuracy", "r2": "R²", "shrinkage": "Slope on the label"}
    titles["error_slope"] = f"Slope of the error on `{entry.against}`"
    keys = [key for key in titles if key in entry.plain.model_fields_set]
    rows = [
        (glossary.plain(which), *(score(key, getattr(scores, key)) for key in keys))
        for which, scores in (("plain", entry.plain), ("debiased", entry.debiased))
    ]
    caption = "The same network without and with the penalty, on held-out labels."
    citation = citations.ADVERSARIAL if adversarial else citations.QUANTILE
    penalty = (
        f"an adversary that predicts `{entry.against}` from its errors"
        if adversarial
        else "a penalty on its bias within quantiles of the label"
    )
    return Section(
        Step.MODELS,
        f"`{name}`: debiasing",
        [Table(("Network", *(titles[key] for key in keys)), rows, caption)],
        methods=f"The model of `{name}` was trained against {penalty} ({citation}).",
        citations=[citation],
    )


def _small_area(name: str, entry: SmallAreaFit) -> Section:
    facts = {
        "Variance between areas": entry.area_variance,
        "Mean weight on the survey": entry.mean_weight,
        "Mean squared error, against the survey's alone": wording.percent(entry.relative_mse),
    }
    text = f"`{name}_eblup` in `units.parquet` blends each area's own survey estimate with the model's."
    return Section(
        Step.MODELS,
        f"`{name}`: small-area estimates",
        [Paragraph(text), Facts(facts)],
        methods=f"Survey and model were blended in each area by their precision ({citations.FAY_HERRIOT}).",
        citations=[citations.FAY_HERRIOT],
    )


def _lisa(context: Context, name: str, entry: HotSpots) -> Section:
    data = context.content.fits.data
    columns = data.measured.predictions[name].assessed.columns
    codes = {label: float(index) for index, label in enumerate(_SPOTS)}
    maps = [
        area_map(
            data.sample.places,
            np.array([codes.get(spot, np.nan) for spot in columns[key]]),
            caption,
            classes=_SPOTS,
        )
        for key, caption in (
            ("lisa_label", "Clusters in the labels."),
            ("lisa", "Clusters in the predictions."),
        )
    ]
    facts = {
        "Moran's I": f"{wording.fixed(entry.moran_labels, 3)} in the labels, "
        f"{wording.fixed(entry.moran_predictions, 3)} in the predictions",
        "Same class": f"{wording.percent(entry.agreement, 1)} of {counted(entry.places, 'place')}",
        "Hot and cold spots found": f"{wording.percent(entry.spot_agreement, 1)} of {entry.spots:,}",
        "Test": f"{entry.neighbours}; {entry.permutations:,} permutations; {entry.tails}-tailed "
        f"p < {entry.significance:g}, not adjusted for the number of places",
    }
    return Section(
        Step.MODELS,
        f"`{name}`: hot and cold spots",
        [Facts(facts), *maps],
        methods=f"Clusters in the labels and the predictions were compared by local Moran's I ({citations.LISA}).",
        citations=[citations.LISA],
    )


def _area(name: str, entry: MappedAreas) -> Section:
    def shown(part: Bounded, share: bool = True) -> str:
        if math.isnan(part.estimate):
            return wording.DASH
        half = part.conf_high - part.estimate
        if share:
            return f"{wording.percent(part.estimate, 1)} ± {wording.percent(half, 1)}"
        return f"{wording.estimate(part)} ± {wording.to_precision(half, 2 * half)}"

    shares = entry.total is None
    rows = [
        (
            str(row.name),
            wording.percent(row.mapped, 1) if shares else row.mapped,
            shown(row.area, shares),
            shown(row.users_accuracy),
            shown(row.producers_accuracy),
        )
        for row in entry.classes
    ]
    caption = f"With {wording.level(entry.level)} intervals. Overall accuracy is {shown(entry.accuracy)}."
    header = ("Class", "Mapped", "Estimated area", "User's accuracy", "Producer's accuracy")
    statement = f"Within each mapped class, the labels of `{name}` are a random sample of units or clusters."
    return Section(
        Step.MODELS,
        f"`{name}`: area and accuracy",
        [Table(header, rows, caption)],
        [Assumption(statement, "untestable", "Only the areas and accuracies rest on it.")],
        f"Areas and accuracies were estimated with the mapped classes as strata ({citations.OLOFSSON}).",
        [citations.OLOFSSON],
    )
