"""How people write a period, in a cell or in the name of a column."""

WAVES = ("pre", "before", "baseline", "midline", "post", "after", "endline")
"""In their order in time."""
_MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {
    name[:size]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, len(name))
}

_MONTH = "|".join(sorted(MONTHS, key=lambda name: (-len(name), name)))
PERIOD = (
    rf"\d++(?:(?:[-_./ ]|[-_ ]?[qmh])\d++)*(?::00:00)?|\d{{4}}[-_ ]?(?:{_MONTH})"
    rf"|(?:{_MONTH})(?:[-_ ]?\d++)?|[qh]\d[-_ ]?\d{{4}}|{'|'.join(WAVES)}"
)
"""A regular expression for `2010`, `3`, `2010_03_01`, `2010Q1`, `mar2010` or `baseline`, in lower case."""
