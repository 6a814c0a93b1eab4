"""From a column of start dates to a panel's treatment."""

import numpy as np
import pandas as pd
import pytest

import studyspec as ss
from studyspec.data.load import load_sample
from studyspec.pipeline.plan import make_plan


def study(derive, nodes=None, formula="y ~ d", **data):
    keys = {"unit": "site", "time": "t", "derive": {"d": derive} if derive else {}, **data}
    analyses = {"main": {"formula": formula, "strategy": "did"}}
    return ss.Study(studyspec=1, name="dams", data=keys, nodes=nodes or {}, analyses=analyses)


def treated(function, periods, opened, **data):
    table = pd.DataFrame({"site": range(len(opened)), "opened": opened})
    table = table.merge(pd.DataFrame({"t": periods}), how="cross")
    sample = load_sample(make_plan(study(f"{function}(t, opened)", **data)), table)
    return sample.table["d"].to_numpy().reshape(len(opened), -1).tolist()


@pytest.mark.parametrize("opened", ["2011-06-15", "15/06/2011", pd.Timestamp("2011-06-15 14:00")])
@pytest.mark.parametrize(
    ("periods", "data"),
    [
        ([2010, 2011, 2012], {}),
        (["2011Q1", "2011Q2", "2011Q3"], {}),
        (["2011-05", "2011-06", "2011-07"], {}),
        ([201105, 201106, 201107], {}),
        (pd.period_range("2011-05", periods=3, freq="M"), {}),
        (pd.date_range("2011-05-01", periods=3, freq="MS"), {}),
        (["2011-05-10", "2011-06-10", "2011-07-10"], {"period": "month"}),
        (pd.date_range("2011-06-14", periods=3), {}),
    ],
)
def test_it_starts_in_the_period_of_its_date_or_the_next_and_a_blank_never_does(periods, data, opened):
    assert treated("since", periods, [opened, None], **data) == [[0, 1, 1], [0, 0, 0]]
    assert treated("after", periods, [opened, None], **data) == [[0, 0, 1], [0, 0, 0]]


def test_a_year_is_all_its_months():
    months, opened = ["2010-12", "2011-01", "2011-12", "2012-01"], [2011, 0, 9999, np.nan]
    assert treated("since", months, opened) == [[0, 1, 1, 1], *[[0] * 4] * 3]
    assert treated("after", months, opened) == [[0, 0, 0, 1], *[[0] * 4] * 3]


@pytest.fixture(scope="module")
def dams():
    """A simulated dam adds 2 from the year after it opens. Every third is never built."""
    rng, site = np.random.default_rng(0), np.arange(90).repeat(8)
    t, first = np.tile(np.arange(2008, 2016), 90), np.array([2010, 2012, np.nan])[site % 3]
    opened = pd.to_datetime(pd.Series(np.array(["2010-06-15", "2012-06-15", None])[site % 3]))
    y = rng.normal(size=90)[site] + 2 * (t > first) + rng.normal(0, 0.05, len(t))
    return pd.DataFrame({"site": site, "t": t, "opened": opened, "first": first, "y": y})


def errors(study, table):
    return [finding for finding in ss.check(study, data=table) if finding.severity == "error"]


def test_the_never_built_are_the_controls(dams):
    found = ss.run(study("after(t, opened)", {"d": {"when": "opened"}}), data=dams)["main"]
    assert (found.estimate, found.n) == (pytest.approx(2, abs=0.03), len(dams))


@pytest.mark.parametrize(
    ("derive", "formula", "start"),
    [
        ("t > year(opened)", "y ~ d", "opened"),
        ("ifelse(t - first > 0, 1, 0)", "y ~ d", "first"),
        (None, "y ~ I(t > first)", "first"),
    ],
)
def test_they_do_not_vanish_with_their_blank_date(dams, derive, formula, start):
    (error,) = errors(study(derive, formula=formula), dams)
    assert f"wherever `{start}` is blank, so 30 whole units" in error.message
    assert f"since(t, {start})" in error.hint
    assert not errors(study(derive, formula=formula, where=f"!missing({start})"), dams)


def test_a_blank_group_is_no_blank_date(dams):
    table = dams.assign(group=np.where(dams.site < 3, np.nan, dams.site % 2))
    assert not errors(study("group * (t > 2011)"), table)


@pytest.mark.parametrize("derive", [None, "t > opened", "t - opened > 0"])
def test_other_tries_are_pointed_to_it(dams, derive):
    (error,) = errors(study(derive, {"d": {"when": "opened"}}), dams)
    assert 'derive: {d: "since(t, opened)"}' in error.hint


def test_so_is_a_function_for_the_month():
    with pytest.raises(ValueError, match=r"since\(month, opened\)"):
        study("month(t) > month(opened)")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"derive": "since(site, opened)"}, "needs periods with dates"),
        ({"derive": "since(t, 2011)"}, "takes two columns"),
        ({"derive": "since(t, opened)", "where": "since(t, opened)"}, "under `derive`"),
    ],
)
def test_what_it_cannot_take(dams, keys, words):
    assert words in errors(study(**keys), dams)[0].message
