"""Which jobs measure an entry's nodes: their scenes, footprints, weights and encoders."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from studyspec.data.files import locate, record
from studyspec.data.sample import InputFile, Sample
from studyspec.data.sites import Sites, find_sites
from studyspec.errors import invalid_study
from studyspec.imagery.cache import file_hash
from studyspec.imagery.execution.counts import as_counted, counted_band, weights_of
from studyspec.imagery.execution.encoding import Encoding
from studyspec.imagery.execution.jobs import Job, UsedScenes, WeightLayer
from studyspec.imagery.execution.row_values import (
    mask_commutes,
    on_table,
    refuse_years_not_shown,
    row_parts,
    with_mask,
)
from studyspec.imagery.execution.selection import SceneSelection, select_scenes
from studyspec.imagery.pixels.footprints import Footprints, find_native, lay_out, on_chips
from studyspec.imagery.pixels.measures import (
    BY_DATE,
    DirectMeasure,
    Measure,
    averages_codes,
    masked,
    only_band,
    value_of,
    visible_bands,
    with_classes,
)
from studyspec.imagery.pixels.nesting import in_common, nested, refined
from studyspec.spec.direct import Direct
from studyspec.spec.expression import TERRAIN, parse_expression
from studyspec.spec.onnx import Exported
from studyspec.spec.plan import Plan
from studyspec.spec.syntax import Call, Variable, calls, show

DISTINCT = 1.25
"""Pixel sizes within this ratio count as one, so that `resolution: 30 m` does not resample pixels of 28 m."""


class _Sweep(NamedTuple):
    """What the nodes of one job have in common."""

    weights: str | None
    weights_per: float | None
    fine: bool
    """Totals, and what cannot be averaged, are of the pixels before they are coarsened."""
    counts: bool
    """It adds up a band whose files differ in the size of their pixels."""
    own_pixels: bool
    """Slopes and patches are found on the layer's own pixels, however the other layers' lie."""
    kind: tuple[bool, bool]
    alone: str | None
    """The one node of a job that is run for each value of its columns."""


@dataclass
class Stage:
    """The entries of `imagery` for one sample, each opened when first needed."""

    plan: Plan
    sample: Sample
    like: "Stage | None" = None
    used: UsedScenes = field(default_factory=UsedScenes)
    selections: dict[str, SceneSelection] = field(default_factory=dict)
    encodings: dict[str, Encoding] = field(default_factory=dict)
    laid_out: dict[str, Footprints] = field(default_factory=dict)
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    """The parts of expressions over pixels that use the rows' columns alone."""

    @cached_property
    def sites(self) -> Sites:
        return find_sites(self.sample)

    def selection(self, name: str) -> SceneSelection:
        if name not in self.selections:
            self.selections[name] = select_scenes(self.plan, self.sample, lambda: self.sites, name)
        return self.selections[name]

    def resolution(self, name: str) -> float:
        return (
            self.plan.study.imagery[name].resolution or (self.like or self).selection(name).native.resolution
        )

    def coarser(self, name: str) -> bool:
        return self.resolution(name) > self.selection(name).native.resolution * DISTINCT

    def footprints(
        self, name: str, encoded: bool = False, weights: SceneSelection | None = None
    ) -> Footprints:
        selection = self.selection(name)
        if selection.chips:
            return on_chips(selection.chips.boxes, selection.native)
        places = selection.sites.places
        native, resolution, coarser = selection.native, self.resolution(name), self.coarser(name)
        if weights and weights.native.resolution * DISTINCT < native.resolution:
            # Finer weights are read on their own pixels, which sampling them would pass over.
            native = find_native(weights.rasters, places)
        return lay_out(selection.entry.patch, native, places, resolution, coarser, encoded, ("imagery", name))

    def encoding(self, name: str) -> Encoding:
        if name not in self.encodings:
            job = Job(self.selection(name), self.footprints(name, encoded=True))
            self.encodings[name] = Encoding(self.plan, job, self.used)
        return self.encodings[name]

    def direct_measures(self, name: str, node: str) -> list[Direct]:
        """What a node takes off the pixels: its value, each band's mean, or nothing if patches are encoded."""
        direct, indirect = self.plan.nodes[node].direct, self.plan.nodes[node].indirect
        if not (indirect and indirect.averages_bands):
            return [direct] if direct and not direct.onnx else []
        entry, bands = self.plan.study.imagery[name], visible_bands(self.selection(name).catalogue)
        if entry.slices > 1 or entry.composite == "stack":
            hint = "Give each time an entry of `imagery` and a node of its own."
            raise invalid_study(
                "`encoder: mean` takes no time slices", hint, self.plan.measure_at(node, "encoder")
            )
        return [Direct(imagery=name, value=show(Variable(band)), weights=indirect.weights) for band in bands]

    def _on_rows(self, name: str, node: str, *expressions: str | None) -> dict[str, np.ndarray]:
        parts = row_parts(self.selection(name).catalogue, *expressions)
        for text in parts.keys() - self.columns.keys():
            self.columns[text] = on_table(parts[text], self.sample.table, self.plan.measure_at(node))
        return {text: self.columns[text] for text in parts}

    def swept_columns(self, name: str, node: str) -> dict[str, np.ndarray]:
        """The columns that a node uses, if the scenes must be read once for each of their values."""
        selection, direct = self.selection(name), self.plan.nodes[node].direct
        catalogue, expressions = selection.catalogue, direct.expressions if direct else ()
        patch, by_date = direct and direct.min_patch, selection.entry.composite in BY_DATE
        if direct and direct.value and not by_date:
            by_date = averages_codes(catalogue, parse_expression(with_classes(direct, direct.value)))
        if direct and direct.reduce == "sum" and not direct.weights and not direct.onnx:
            by_date = by_date or any(map(selection.sizes_differ, catalogue.scenes[0].bands))
        around = patch or calls(map(parse_expression, expressions), *TERRAIN)
        if row_parts(catalogue, catalogue.mask):
            swept = bool(around) or by_date or self.coarser(name) or not mask_commutes(selection)
        else:
            swept = by_date or bool(direct and patch and row_parts(catalogue, patch.of or direct.value))
        return self._on_rows(name, node, catalogue.mask, *expressions) if swept else {}

    def measures(self, name: str, node: str, settings: Mapping[str, float]) -> list[DirectMeasure]:
        catalogue, at = self.selection(name).catalogue, self.plan.measure_at(node)
        counted = partial(as_counted, self.selection(name))
        found = [
            value_of(direct, catalogue, at, settings, counted) for direct in self.direct_measures(name, node)
        ]
        folded = not settings and row_parts(catalogue, catalogue.mask)
        return [masked(measure, catalogue) for measure in found] if folded else found

    def jobs(self, name: str, nodes: list[str]) -> Iterator[tuple[Job, dict[str, Sequence[Measure]]]]:
        """The sweeps that an entry's nodes need. Those with the same footprints and weights share one."""
        selection, catalogue = self.selection(name), self.selection(name).catalogue
        sweeps: dict[_Sweep, dict[str, Sequence[Measure]]] = {}
        encoded: dict[str, Sequence[Measure]] = {}
        for node in nodes:
            if not (own := self.direct_measures(name, node)):
                self._refuse_row_mask(name, "an encoder")
                encoded[node] = [(self.like or self).encoding(name).features(node)]
                continue
            direct, swept = own[0], self.swept_columns(name, node)
            self._on_rows(name, node, catalogue.mask, *direct.expressions)
            refuse_years_not_shown(catalogue, direct, self.columns, self.plan.measure_at(node, "value"))
            first, *_ = found = self.measures(name, node, dict.fromkeys(swept, 0.0))
            total, counted = (
                direct.reduce in ("sum", "area") and not direct.weights,
                counted_band(selection, first),
            )
            sweep = _Sweep(
                direct.weights,
                direct.weights_per,
                (total or any(measure.sampled for measure in found)) and self.coarser(name),
                bool(counted and selection.sizes_differ(counted, within_a_row=False)),
                (bool(direct.weights) or selection.several_grids)
                and any(channel.around for channel in first.channels),
                (first.by_histogram, first.within_unit),
                node if swept else None,
            )
            sweeps.setdefault(sweep, {})[node] = found
        for sweep, measures in sweeps.items():
            if sweep.weights:
                job = self._weighted(name, sweep, next(iter(measures)))
            else:
                job = Job(selection, self.plain(name).before_averaging() if sweep.fine else self.plain(name))
            if selection.several_grids and not (sweep.own_pixels or selection.single_pixels):
                job = replace(job, footprints=refined(job.footprints, catalogue.scenes, sweep.counts))
            job = replace(job, columns=self.columns)
            if row_parts(catalogue, catalogue.mask) and not sweep.alone:
                job = with_mask(job, None)
            for node in measures:
                _refuse_mean_direction(self.plan, node, job.footprints)
            shared = encoded and not (sweep.weights or sweep.alone or any(sweep.kind))
            if shared and job.footprints.same_boxes(self.encoding(name).job.footprints):
                measures, encoded = encoded | measures, {}
            yield job, measures
        if encoded:
            yield self.encoding(name).job, encoded

    def plain(self, name: str) -> Footprints:
        """The footprints of unweighted direct measures."""
        if name not in self.laid_out:
            self.laid_out[name] = self.footprints(name)
        return self.laid_out[name]

    def _refuse_row_mask(self, name: str, reader: str) -> None:
        catalogue = self.selection(name).catalogue
        if parts := row_parts(catalogue, catalogue.mask):
            message = f"the mask of `{name}` uses the row's own `{next(iter(parts))}`, which {reader} cannot"
            raise invalid_study(
                message, "Give it an entry of `imagery` of its own.", ("imagery", name, "mask")
            )

    def _weighted(self, name: str, sweep: _Sweep, node: str) -> Job:
        """Where one grid nests in the other, both are read on the finer. Otherwise they are overlaid."""
        selection, weights = self.selection(name), str(sweep.weights)
        other, at = self.selection(weights), self.plan.measure_at(node, "weights")
        self._refuse_row_mask(weights, "weights")
        if other.sites is not selection.sites:
            message = f"`{weights}` cannot weigh `{name}`: scenes matched to units by identifier share no map"
            raise invalid_study(message, at=at)
        band = only_band(other.catalogue, "Weights are one band, such as population.", at)
        if other.entry.slices > 1 or other.entry.composite in ("stack", "least-cloudy"):
            raise invalid_study(f"the weights `{weights}` must be one composite, without time slices", at=at)
        footprints = self.footprints(name, weights=None if sweep.own_pixels else other)
        footprints = footprints.before_averaging() if sweep.fine else footprints
        amounts, grids = weights_of(other, band, density=bool(sweep.weights_per))
        layers = {id(own): own for own in (selection.native, *grids)}.values()
        apart = bool(sweep.weights_per) or other.sizes_differ(band)
        if overlaid := apart or not all(nested(footprints, own) for own in layers):
            own = self.plain(name).before_averaging() if sweep.fine else self.plain(name)
            if selection.single_pixels and footprints.grids != own.grids:
                own = in_common(own, footprints)  # as where they nest, a point has one pixel of finer weights
            footprints = replace(own, outlines=own.shapes)
        layer = WeightLayer(other, amounts, grids, overlaid, sweep.weights_per)
        return Job(selection, footprints, layer)

    def inputs(self) -> Iterator[InputFile]:
        for node in self.plan.nodes.values():
            if isinstance(model := node.trained_model, Exported) and node.imagery in self.encodings:
                yield record(model.model, locate(model.model, self.plan.study.folder, ()))
        for selection in self.selections.values():
            yield from selection.inputs
            scenes = (scene for scene in selection.catalogue.scenes if scene in self.used.scenes)
            files = dict.fromkeys((own.name, own.local_file) for scene in scenes for own in scene.rasters)
            yield from (InputFile(name, file_hash(Path(path))) for name, path in files if path)


def _refuse_mean_direction(plan: Plan, node: str, footprints: Footprints) -> None:
    direct = plan.nodes[node].direct
    tree = parse_expression(direct.value) if direct and direct.value else None
    if isinstance(tree, Call) and tree.function == "aspect" and (footprints.boxes[:, 2:] > 1).any():
        raise invalid_study(
            f"`{node}` would combine directions as numbers, by which 359° and 1° make south",
            f"Measure how far the ground faces north, `cos({show(tree)} / 57.29578)`, and east, with `sin`.",
            plan.measure_at(node, "value"),
        )
