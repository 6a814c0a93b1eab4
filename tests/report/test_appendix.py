"""The report quotes the manual for the methods that ran. The data are simulated."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import studyspec as ss
from studyspec.methods import all_parts, all_strategies
from studyspec.pipeline.paper.document import _PREAMBLE
from studyspec.pipeline.result import report_content
from studyspec.report.appendix import appendix, as_html, as_latex, cited_as, excerpts


def titles(formula, **keys):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 2)), columns=["x", "y"]).assign(d=rng.integers(2, size=400))
    table = table.assign(
        p=table.y + rng.normal(size=400), s=table.y.where(table.index % 3 == 0), g=table.index // 10
    )
    result = ss.fit(formula, table, **keys)
    return [each.title for each, _ in appendix(report_content(result))], result.to_html()


def test_it_has_the_estimator_the_correction_and_the_variance_and_no_others():
    found, html = titles("f(p, labels=s, held_out=True) ~ d + x", dependence={"cluster": "g"})
    assert found[0] == "Regression" and "Variance: Few clusters" in found
    assert "Correcting for prediction error: `ppi` for an outcome" in found
    assert not [title for title in found if "Conley" in title or "Cross-fitting" in title]
    text = html.partition('id="appendix"')[2].partition("</section>")[0]
    assert "<math" in text and "$" not in text and "href" not in text


def test_a_logit_on_the_whole_sample_is_not_called_cross_fitted():
    found, _ = titles("y ~ d + x", estimator="ipw", learner="linear")
    assert found == ["Estimators: Inverse probability weighting by a logit", "Variance: The working model"]


def test_every_estimator_has_a_section_with_equations():
    terms = [terms for each in excerpts() if "$" in each.text for terms in each.wanted_by]
    cross_fitted = {"aipw", "ipw", "matching", "textbook-aipw"}  # found by their `procedure`
    for strategy in all_strategies():
        for name in {each.name for each in strategy.estimators} - cross_fitted:
            own = {"strategy": strategy.name, "estimator": name}
            assert any(all(own.get(key) in values for key, values in each.items()) for each in terms), own
    assert {entry for each in terms for entry in each.get("entry", ())} <= all_parts().keys()


def test_every_section_becomes_html():
    for each in excerpts():
        assert "\\" not in as_html(each.text) and "$" not in as_html(each.text), each.title


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_section_compiles(tmp_path):
    body = "\n".join(as_latex(each.title) + as_latex(each.text) for each in excerpts())
    assert "[U+" not in body
    (tmp_path / "all.tex").write_text(f"{_PREAMBLE}\n{body}\n\\end{{document}}\n", "utf-8")
    done = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "all.tex"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-3000:]
    assert b"Overfull \\hbox" not in done.stdout


def test_no_section_points_at_what_is_left_out():
    for each in excerpts():
        assert not re.search(r"\bas above\b|:\n\n(\n|\Z)", each.text), each.title


def test_every_work_that_a_section_cites_is_in_the_bibliography():
    for each in excerpts():
        text = " ".join(each.text.split())
        for work in each.citations:
            text = re.sub(cited_as(work), "", text)
        assert not re.findall(r"(?:[A-ZÀ-Ž][\w'-]+|et al\.) \(?(?:19|20)\d\d[);]", text), each.title


def test_the_report_and_its_bibtex_list_the_works_of_the_appendix():
    result = ss.fit("y ~ d", pd.DataFrame({"d": [0, 1] * 20, "y": np.arange(40) % 7}))
    html = result.to_html()
    assert "<li>Bell and McCaffrey (2002). Bias reduction" in html and "@article{bell2002," in result.bibtex()
    assert "Conley (1999)" not in html
