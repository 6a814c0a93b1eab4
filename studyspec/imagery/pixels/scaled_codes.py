"""A study's `scale` is refused where it would also turn one band's codes into fractions."""

from studyspec.errors import invalid_study
from studyspec.findings import KeyPath
from studyspec.imagery.sources.bands import tested_as_codes
from studyspec.imagery.sources.catalogue import Catalogue
from studyspec.spec.expression import parse_expression
from studyspec.spec.syntax import Call, Chain, Constant, Variable, children, show, walk


def refuse_scaled_codes(catalogue: Catalogue, text: str, at: KeyPath) -> None:
    """`scale` can only be meant for a lone band. Among several, one that is tested for whole numbers may be codes."""
    entry, tree, bands = catalogue.entry, parse_expression(text), catalogue.scenes[0].bands
    if entry.scale in (None, 1) and not entry.offset:
        return
    for name in sorted(tested_as_codes(tree) - catalogue.columns):
        band = bands[entry.band_name(name)]
        if (band.scale, band.offset) == (1, 0) or (len(bands) == 1 and band.raster.count == 1):
            continue
        for test in (part for part in walk(tree) if Variable(name) in children(part)):
            if isinstance(test, Chain) and not {"==", "!=", "in", "not in", ">>"} & set(test.operators):
                continue
            codes = [part.value for part in walk(test) if isinstance(part, Constant)]
            whole = all(not isinstance(code, str) and float(code).is_integer() for code in codes)
            if whole and codes and (any(codes) or band.offset or isinstance(test, Call)):
                raise invalid_study(
                    f"`{show(test)}` tests `{name}` for codes, but `{catalogue.name}` scales it, as it does every band",
                    f"Write `classes: [{name}]` under `{catalogue.name}`. For its scaled value, test `{name} * 1`.",
                    at,
                )
