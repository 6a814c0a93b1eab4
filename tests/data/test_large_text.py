"""A large delimited file is read by a faster route than a small one, to the same table or the same error."""

import csv

import numpy as np
import pandas as pd
import pytest

from studyspec.data import delimited
from studyspec.data.tables import read_table
from studyspec.errors import StudyError
from studyspec.spec.data import Table

ROWS = 5000


def written(**keys):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=ROWS), "share": rng.random(ROWS).round(2), "n": range(ROWS)})
    return table.assign(name=rng.choice(["Gulu", "Lira", "é"], ROWS)).to_csv(index=False, **keys)


PLAIN, QUOTED = written(), written(quoting=csv.QUOTE_ALL)
REGULAR = {
    "plain": PLAIN,
    "quoted": QUOTED,
    "a mark and Windows line ends": "\ufeff" + QUOTED.replace("\n", "\r\n"),
    "semicolons": written(sep=";", decimal=","),
    "tabs, and a line of them": written(sep="\t") + "\t\t\t\n1.5\t1\t1\ta\n",
    "separators and quotes in a cell": QUOTED + '1.5,1,1,"a, ""b"""\n"","","",""\n2,,1,""',
    "a late word for missing": PLAIN + "NA,1,1,a\n",
    "a late word": PLAIN + "none,1,1,a\n",
    "late spaces": PLAIN + " 1.5 ,1,007, a \n",
    "a shortened number": PLAIN + "1.2E+11,1,1,a\n",
    "blank lines": "\n" + PLAIN + "\n  \n1,1,1,a\n",
    "a total": PLAIN + "Total,1,1,a\n",
}
IRREGULAR = {
    "a title": "Villages\n" + PLAIN,
    "a cell of two lines": QUOTED + '1.5,1,1,"a\nb"\n',
    "an open quote": QUOTED + '1.5,1,1,"a\n2.5,1,1,b\n',
    "two stray quotes": PLAIN + '1.5,1,1,"a\n2.5,1,1,b\n3.5,1,1,c"\n',
    "text after a quote": QUOTED + '1.5,1,1,"a"b\n',
    "a short row": PLAIN + "1.5,1\n2.5,1,1,b\n",
    "a long row": PLAIN + "1.5,1,1,a,b\n",
    "not UTF-8": PLAIN.replace("é", "e") + "1.5,1,1,\udce9\n",
}


@pytest.mark.parametrize("case", REGULAR | IRREGULAR)
def test_either_route(case, tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_bytes((REGULAR | IRREGULAR)[case].encode(errors="surrogateescape"))

    def read():
        try:
            return read_table(Table(table="t.csv"), tmp_path, ())
        except StudyError as error:
            return str(error)

    grids, read_regular = [], delimited.read_regular
    monkeypatch.setattr(
        delimited, "read_regular", lambda *given: grids.append(read_regular(*given)) or grids[-1]
    )
    fast = read()
    assert any(grids) == (case in REGULAR)
    monkeypatch.setattr(delimited, "_LARGE", np.inf)
    if isinstance(slow := read(), str):
        assert fast == slow
    else:
        pd.testing.assert_frame_equal(fast, slow, check_exact=True)
        assert fast.attrs == slow.attrs
