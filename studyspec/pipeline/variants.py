"""Checking and running the variants of a study. Imagery that they leave alone comes from the feature cache."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from studyspec import progress
from studyspec.checks.review import Review
from studyspec.errors import StudyError, invalid_data
from studyspec.findings import Finding
from studyspec.pipeline.varied_studies import Variant, list_variants, vary
from studyspec.spec.plan import Plan
from studyspec.spec.study import BaseStudy

if TYPE_CHECKING:
    from studyspec.analysis.addition import Addition
    from studyspec.analysis.evidence import Fits
    from studyspec.pipeline.result import Result


def check_variants(review: Review, check: Callable[[BaseStudy], Review]) -> list[Finding]:
    """What the checks say of each variant, and not of the study itself."""
    found: list[Finding] = []
    for variant in list_variants(review.study):
        try:
            said = check(vary(review.study, variant)).findings
        except StudyError as error:
            said = error.findings
        found += _news(review, variant, said)
    return found


def _news(review: Review, variant: Variant, said: Iterable[Finding]) -> Iterator[Finding]:
    """An error withholds its variant alone, so for the study it is a warning, unless the variant is misspelt."""
    known = {
        (item.check, item.severity, item.analysis, item.node)
        for item in review.findings
        if item.at[:1] != ("variants",)
    }
    for item in said:
        repeated = (item.check, item.severity, item.analysis, item.node) in known
        if not (repeated or item.waived or item.severity == "note" or item.check == "unused-waiver"):
            yield replace(
                item,
                severity="error" if item.check == "invalid-study" else "warning",
                message=f"the variant `{variant.label}`{' is withheld' if item.blocks else ''}: {item.message}",
                at=("variants", variant.name),
                line=None,
            )


def run_variants(
    plan: Plan, fits: "Fits", review: Review, run: Callable[[BaseStudy], "Result"]
) -> "Addition":
    """An entry for each variant and each analysis that it can change, with the estimate or why there is none."""
    from studyspec.analysis.addition import Addition
    from studyspec.results.record import keyed
    from studyspec.results.study import VariantEstimate, Variants, VariantWithheld

    entries: list[VariantEstimate | VariantWithheld] = []
    findings: list[Finding] = []
    for variant in list_variants(plan.study, partial(_groups, fits)):
        study = vary(plan.study, variant)
        with progress.step(f"Running the variant {variant.label}"):
            try:
                result = run(study := _changed_analyses(plan.study, study))
                said, estimates = result.findings, {name: result[name].to_model() for name in result}
            except StudyError as error:
                said, estimates = error.findings, {}
        findings += _news(review, variant, said)
        for name in study.analyses:
            label, changes = variant.label, variant.changes
            if name in estimates:
                entries.append(
                    VariantEstimate.of(estimates[name], variant=label, analysis=name, changes=changes)
                )
            else:
                checks = sorted(
                    {item.check for item in said if item.analysis in (name, None) and item.blocks}
                )
                entries.append(
                    VariantWithheld(variant=label, analysis=name, changes=changes, withheld=checks)
                )
    return Addition(keyed(Variants(tuple(entries))), findings=tuple(findings))


def _groups(fits: "Fits", variant: str, name: str) -> list[Any]:
    """A column's values in the rows that were analysed, as an expression would write them."""
    from studyspec.analysis.design import plain_period
    from studyspec.data.values import column

    at = ("variants", variant, "leave_out")
    values, found = column(fits.data.measured.frame, name, at), set()
    for design in fits.data.designs.values():
        found.update(values.iloc[design.rows.positions].dropna().unique().tolist())
    if len(found) == 1:
        raise invalid_data(f"`{name}` has one group, so none can be left out", at=at)
    return [plain_period(value) for value in sorted(found)]


def _changed_analyses(study: BaseStudy, varied: BaseStudy) -> BaseStudy:
    """Where nothing but some analyses differs, only those are run again."""
    plain = vary(study, Variant("", "", {}))
    if plain.model_dump(exclude={"analyses", "waive"}) != varied.model_dump(exclude={"analyses", "waive"}):
        return varied
    changed = {
        name: analysis for name, analysis in varied.analyses.items() if analysis != plain.analyses[name]
    }
    gone = varied.analyses.keys() - changed.keys()
    waivers = {
        check: waiver.model_copy(update={"scope": tuple(name for name in waiver.scope if name not in gone)})
        for check, waiver in varied.waive.items()
        if not waiver.scope or set(waiver.scope) - gone
    }
    return varied.model_copy(update={"analyses": changed, "waive": waivers}) if changed else varied
