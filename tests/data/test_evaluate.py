import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from studyspec import StudyError
from studyspec.data.evaluate import evaluate, on_rows
from studyspec.spec.expression import parse_expression

NA = np.nan
TABLE = pd.DataFrame(
    {
        "x": [1.0, 3.0, NA],
        "n": [0, 1, 1],
        "place": ["a", "b", None],
        "answer": ["Yes", "no", "YES"],
        "school": pd.Categorical(["none", "college", None], ["none", "primary", "college"], ordered=True),
        "written": ["15/03/2010", "01/02/2012", None],
        "smudged": ["2010-05-01", "unknown", "2012-01-01"],
        "day": pd.to_datetime(["2010-05-01", "2012-01-01", None]),
    }
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x^2", [1, 9, NA]),
        ("-x^2 + 2^-1", [-0.5, -8.5, NA]),
        ("2^3^2", [512] * 3),
        ("x > 2", [0, 1, NA]),
        ("x != 1", [0, 1, NA]),
        ("n & x > 2", [0, 1, NA]),
        ("x > 0 & n < 1", [1, 0, 0]),
        ("x > 2 or n == 1", [0, 1, 1]),
        ("!(x > 2)", [1, 0, NA]),
        ("0 < x < 2", [1, 0, NA]),
        ("x %in% c(3, 4)", [0, 1, NA]),
        ("place not in ['a']", [0, 1, NA]),
        ("place == 'a'", [1, 0, NA]),
        ("answer * 2", [2, 0, 2]),
        ("n == 'yes'", [0, 1, 1]),
        ("day >= '2011-03-01'", [0, 1, NA]),
        ("written >= '2011-03-01'", [0, 1, NA]),
        ("year(written)", [2010, 2012, NA]),
        ("school >= 'primary'", [0, 1, NA]),
        ("place < 'b'", [1, 0, NA]),
        ("place == answer", [0, 0, NA]),
        ("'b' == place", [0, 1, NA]),
        ("year(day)", [2010, 2012, NA]),
        ("is.na(x) + coalesce(x, 7)", [1, 3, 8]),
        ("ifelse(x > 2, 10, n)", [0, 10, NA]),
        ("ifelse(x > 2, 'high', 'low') == 'low'", [1, 0, NA]),
        ("missing(ifelse(n, place, 'a'))", [0, 0, 1]),
        ("missing(ifelse(0, day, 'a'))", [0, 0, 0]),
        ("year(!ifelse(0, '2010', TRUE))", [0, 0, 0]),
        ("n in []", [0, 0, 0]),
        ("mean(x, n, 2)", [1, 2, NA]),
        ("(n > 0) / 3", [0, 1 / 3, 1 / 3]),
        ("(n > 0) * 16777217", [0, 16777217, 16777217]),
        ("1 / 0 > n", [1, 1, 1]),
    ],
)
def test_rows(text, expected):
    np.testing.assert_array_equal(on_rows(parse_expression(text), TABLE).to_numpy(float), expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("nir - red", [-100, 100]),
        ("(qa & 8) != 0", [1, 0]),
        ("bit(qa, 3) | (qa >> 1) & 1", [1, 1]),
        ("(qa & 0b11010) > 0 & red > 100", [1, 0]),
    ],
)
def test_unsigned_pixels(text, expected):
    bands = {"red": [200, 100], "nir": [100, 200], "qa": [8, 2]}
    value = evaluate(parse_expression(text), lambda name: np.array(bands[name], np.uint16))
    np.testing.assert_array_equal(value, expected)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("place + 1", "row 1"),
        ("palce == 'a'", "Did you mean `place`"),
        ("day > 2010", "kinds"),
        ("day > 'soon'", "soon"),
        ("smudged > '2011-03-01'", "holds `unknown`"),
        ("school > 'primry'", "no category"),
    ],
)
def test_faults(text, said):
    with pytest.raises(StudyError, match=said):
        on_rows(parse_expression(text), TABLE)


arithmetic = st.recursive(
    st.sampled_from(["a", "b", "2", "0.5"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from("+-*"), inner).map(" ".join),
        inner.map("({})".format),
        inner.map("-{}".format),
    ),
    max_leaves=10,
)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(arithmetic)
def test_arithmetic_agrees_with_python(text):
    values = {"a": np.array([1.5, -2.0]), "b": np.array([3.0, 0.25])}
    np.testing.assert_allclose(evaluate(parse_expression(text), values.__getitem__), eval(text, {}, values))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('day <= "2011"', [1, 1]),
        ('day > "2011-03"', [0, 0]),
        ('day <= "2011-03-31"', [1, 1]),
        ('day < "2011-03-31 15:00"', [1, 1]),
        ('day > "2011-03-31 13:00"', [1, 0]),
        ('day == "2011-03-31"', [1, 0]),
        ('day != "2011Q1"', [0, 0]),
        ('day in ["2011-01", "2012"]', [0, 1]),
        ('month >= "2011-03-01"', [1, 1]),
        ("month > day", [0, 1]),
        ('stata < "2010m10"', [1, 0]),
        ("written >= start", [0, 1]),
        ('"Mar 2010" <= named', [1, 0]),
        ('wave > "wave 9"', [0, 1]),
        ('visit > "pre"', [0, 1]),
        ('code < "A9"', [1, 1]),
    ],
)
def test_periods_are_compared_in_time(text, expected):
    table = pd.DataFrame(
        {
            "day": pd.to_datetime(["2011-03-31 14:00", "2011-01-01 00:00"]),
            "month": ["2011-03", "2011-10"],
            "stata": pd.PeriodIndex(["2010-03", "2010-11"], freq="M"),
            "written": ["2010m3", "2010m10"],
            "start": "2010m9",
            "named": ["Apr 2010", "Jan 2010"],
            "wave": ["wave 2", "wave 10"],
            "visit": ["pre", "post"],
            "code": ["A2", "A10"],
        }
    ).reindex(range(3))
    np.testing.assert_array_equal(on_rows(parse_expression(text), table), [*expected, np.nan])
