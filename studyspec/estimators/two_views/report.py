"""The report's section on the two views, and their lines of the ledger."""

from studyspec.estimators.two_views.results import TwoViews
from studyspec.report import wording
from studyspec.report.blocks import Assumption, Citation, Context, Paragraph, Part, Section, Step
from studyspec.wording import counted, listed

_PROXIMAL = Citation(
    "Tchetgen Tchetgen et al.", 2020, "An introduction to proximal causal learning", "arXiv:2009.10982"
)


def section(views: TwoViews, context: Context) -> Section:
    assumptions = [
        Assumption(
            f"No noise in the image of `{name}` hides part of the confounder.",
            "untestable",
            f"Two views, which would allow for such noise, were not taken: {reason}.",
        )
        for name, reason in views.without.items()
    ]
    if not views.nodes:
        return Section(Step.ESTIMATION, "Two views", assumptions=assumptions)
    results, nodes = context.results, listed(views.nodes)
    adjusted, other = (
        wording.with_bounds(results.comparisons[key], results) for key in ("adjusted", "two_views")
    )
    statement = f"Two views remove at least half of the bias that noise in the image of {nodes} leaves."
    evidence = (
        "They reveal the noise in which a patch's halves differ, but not what covers a whole patch, such as haze, "
        "nor a factor too faint to be found. Their interval allows for as much bias to remain as they removed."
    )
    explanation = (
        f"A patch shows {nodes} with noise, and adjusting for it leaves some bias. The two halves of each "
        f"patch, in {counted(views.rows, 'row')}, reveal how much. Adjusting for the whole patch gives {adjusted}, "
        f"which is right if the treatment followed what the image shows. The two views give {other}, which is right "
        "if it followed what lies behind the image. The data cannot tell which. The two views' interval reaches "
        "further on one side, since they may remove only half of the bias."
    )
    return Section(
        Step.ESTIMATION,
        "Two views",
        [Paragraph(explanation)],
        [Assumption(statement, "untestable", evidence), *assumptions],
        "In a step of studyspec's own, the interval was widened to hold that of a proximal estimate, in which each "
        "half of a patch instruments the other, and that of the same estimate with its correction doubled.",
        [_PROXIMAL],
        caveat=f"The interval spans two estimates: {adjusted} from the whole image, and {other} from two views.",
    )


PARTS = (Part(TwoViews, section, "diagnostics"),)
