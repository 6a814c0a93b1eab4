"""One check a file, named as the check is. Its docstring is its manual page.

A check defines one or more of these, each yielding Findings and NotEvaluated:

- ``on_study(plan)``, which may open nothing;
- ``on_sample(plan, sample)``, on the table before any pixel is read, where an error of the whole study stops it;
- ``on_data(plan, data)``, on the final sample of each analysis;
- ``on_fit(plan, fits)``.

Where a check speaks at two stages about the same analysis and node, the later stage stands; with
``SUPERSEDES = True`` it withdraws all that the check said before. A check that is raised elsewhere has no hook,
and says in ``NEEDS`` what it needs.

The docstring has a summary line and the headings Why it matters, What to do, Bad and Good. The last two each hold a
fragment of a study file, and may hold a `py` block that edits the simulated table. Every example runs as a test.
"""

import pkgutil
from collections.abc import Iterable
from importlib import import_module
from types import ModuleType

HOOKS = ("on_study", "on_sample", "on_data", "on_fit")
UNWAIVABLE = ("invalid-study", "invalid-data", "cyclic-dag", "deviation", "flat-calibration")


def general_checks() -> list[ModuleType]:
    """The checks of no one method: every module in a folder here that has a ``SEVERITY``."""
    found = pkgutil.walk_packages(__path__, f"{__name__}.")
    modules = (import_module(info.name) for info in found if not info.ispkg)
    return [module for module in modules if hasattr(module, "SEVERITY")]


def by_name(checks: Iterable[ModuleType]) -> dict[str, ModuleType]:
    """In alphabetical order."""
    named = {check.__name__.rpartition(".")[2]: check for check in checks}
    return {name.replace("_", "-"): named[name] for name in sorted(named)}
