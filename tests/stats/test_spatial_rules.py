"""Each rule of the spatial variance, against the same variance with that rule switched off."""

from dataclasses import replace

import numpy as np
import pytest

from studyspec.stats.variance import spatial
from studyspec.stats.variance.cells import make_cells
from studyspec.stats.variance.interval import interval
from validation.spatial_worlds import fields, layout_of, regions, scattered, slope


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fitted(treatment, outcome, layout):
    estimate, influence, contrast = slope(treatment * 1.0, outcome)
    return interval(estimate, influence, replace(layout, cache={}), "auto", 0.95, contrast=contrast)


def test_a_confined_arm_is_given_a_shock_of_its_own(rng, monkeypatch):
    region = regions(places := scattered(900, rng))
    world = np.isin(region, [0, 11]), rng.normal(size=12)[region] + rng.normal(size=900), layout_of(places)
    found = fitted(*world)
    monkeypatch.setattr(spatial, "_confined_areas", lambda *_: None)
    assert found.method.areas == 2 and found.width > 1.2 * fitted(*world).width


def test_arms_that_mix_within_cells_are_not_confined(rng):
    places = scattered(3000, rng)
    treated = rng.random(3000) < np.where(places[:, 0] < 120, 0.75, 0.25)
    assert fitted(treated, rng.normal(size=3000), layout_of(places)).method.areas is None


def test_places_that_were_treated_one_by_one_are_not_confined(rng):
    village = np.arange(600) % 40
    layout = layout_of(scattered(40, rng)[village])
    assert fitted(village % 2, rng.normal(size=600), layout).method.areas is None


def test_cells_follow_a_small_treated_area(rng):
    places = scattered(1500, rng)
    treated = np.linalg.norm(places - 150, axis=1) < 20
    cells = make_cells(layout_of(places), slope(treated * 1.0, treated)[2] ** 2)
    assert len(np.unique(cells.codes[treated])) > 0.8 * treated.sum()


def test_an_effect_that_varies_over_space_is_allowed_for_where_arms_mix(rng):
    places, treated = scattered(900, rng), rng.random(900) < 0.5
    outcome = treated * fields(places, 60, 1, rng, share=1)[0] + rng.normal(0, 0.3, 900)
    assert fitted(treated, outcome, layout_of(places)).method.correction_factor > 1.2


@pytest.mark.parametrize("rule", ["spatial-effect", "area-shocks"])
def test_each_rival_field_is_measured_against_the_smooth_fields_alone(rule, rng, monkeypatch):
    region = regions(places := scattered(900, rng))
    treated = rng.random(900) < 0.5 if rule == "spatial-effect" else np.isin(region, [0, 11])
    shocks = rng.normal(size=12)[region] * (treated if rule == "spatial-effect" else 1)
    world = treated, shocks + rng.normal(size=900), layout_of(places)
    source = "_fields_of_mixed_arms" if rule == "spatial-effect" else "_fields_of_areas"
    found, every = fitted(*world), getattr(spatial, source)
    monkeypatch.setattr(spatial, source, lambda *given: (f for f in every(*given) if not f.rival))
    listed = {each.rule: each.width_ratio for each in found.adjustments}
    assert listed[rule] == pytest.approx(found.width / fitted(*world).width) and listed[rule] > 1.02


def test_independence_has_half_the_prior():
    field = spatial.tridiagonal(np.eye(3))  # no data can tell it from noise
    probability = spatial._posterior(np.array([1.0, -2, 0.5]), [field, field])
    assert probability[0] == pytest.approx(0.5)
