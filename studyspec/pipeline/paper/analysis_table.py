"""The rows that an analysis used, for Stata and R. No column holds coordinates."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

import pandas as pd
from pandas.api.types import is_bool_dtype, is_datetime64_any_dtype, is_float_dtype, is_numeric_dtype

from studyspec.data.coordinates import locating_columns
from studyspec.extras import require
from studyspec.pipeline.paper.cells import Labels
from studyspec.report.content import Content
from studyspec.report.latex import one_line
from studyspec.report.tables import frame_csv
from studyspec.spec.syntax import calls, show
from studyspec.wording import unused_name

SUFFIXES = {"stata": ".dta", "r": ".rds", "csv": ".csv"}


def analysis_table(content: Content, name: str) -> pd.DataFrame:
    """In the order of the input. A predicted node has its predictions, and its labels as `<node>_label`."""
    found, data = content.fits.estimates[name], content.plan.study.data
    rows, plan = found.design.rows, found.design.plan
    lags = map(show, calls((plan.formula.outcome, *plan.formula.right), "lag"))
    wanted = [data.unit, data.time, *plan.formula.names, *plan.names, *lags, *rows.layout.cluster_names]
    hidden = locating_columns(content.plan, rows.frame)
    table = rows.frame[[each for each in dict.fromkeys(wanted) if each in rows.frame and each not in hidden]]
    added = {f"{node}_label": labels.values for node, labels in rows.labels.items()}
    added |= {
        f"{node}_probability": own.probability
        for node, own in rows.labels.items()
        if own.probability is not None
    }
    added |= {} if found.fit.weights is None else {f"{name}_weight": found.fit.weights}
    table = table.assign(**dict(zip(_distinct(added, taken=table.columns), added.values(), strict=True)))
    return table[found.used].sort_index().reset_index(drop=True).apply(_plain)


def _plain(values: pd.Series) -> pd.Series:
    """As a number, a date or text, which every format has."""
    if is_bool_dtype(values) or is_numeric_dtype(values):
        whole = not is_float_dtype(values) and not values.hasnans
        if whole and values.astype(float).abs().max() >= 2**53:  # an identifier that a double would round
            return values.astype(str)
        return values.astype("int32" if whole and values.astype(float).abs().max() < 2e9 else float)
    if is_datetime64_any_dtype(values):
        return values.dt.tz_localize(None)
    return values.astype(object).map(str, na_action="ignore")


def _distinct(names: Iterable[str], taken: Iterable[str] = (), longest: int = 999) -> list[str]:
    made, used = [], set(taken)
    for name in names:
        made.append(unused_name(name, used, "_", longest))
        used.add(made[-1])
    return made


def write_table(table: pd.DataFrame, labels: Labels, path: Path) -> None:
    """In the format of the path's suffix, and with no time of writing."""
    if path.suffix == ".csv":
        path.write_text(frame_csv(table), encoding="utf-8")
    elif path.suffix == ".rds":
        texts = table.select_dtypes(exclude="number").astype(str).astype(object)  # dates too, as 2010-12-31
        texts = texts.where(texts.notna(), None)
        require("rdata").write_rds(path, table.assign(**texts), compression="bzip2")
    else:
        names = _distinct(map(_stata_name, table.columns), longest=32)
        texts = table.select_dtypes(exclude=["number", "datetime"]).fillna("")
        table.assign(**texts).set_axis(names, axis=1).to_stata(
            path,
            write_index=False,
            version=118,
            time_stamp=datetime(2000, 1, 1),
            variable_labels={
                new: one_line(labels(old))[:80] for new, old in zip(names, table.columns, strict=True)
            },
        )


def _stata_name(name: str) -> str:
    from pandas.io.stata import StataParser

    plain = re.sub(
        r"[^A-Za-z0-9_]+", "_", unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    )
    return f"v_{plain}" if not plain or plain[0].isdigit() or plain in StataParser().RESERVED_WORDS else plain
