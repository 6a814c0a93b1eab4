"""A results folder's `results.json`, of any release, and the study that it holds."""

import json
from pathlib import Path
from typing import Any

from studyspec.errors import StudyspecError
from studyspec.pipeline.output import RESULTS, written_in
from studyspec.pipeline.replication.private_addresses import restored, study_folder
from studyspec.pipeline.study import Study
from studyspec.spec.learners import FROM_PYTHON
from studyspec.spec.study import BaseStudy
from studyspec.spec.validation import validate
from studyspec.spec.yaml_file import Source


def read_stored(folder: Path) -> dict[str, Any]:
    try:
        results = json.loads((folder / RESULTS).read_bytes())
        if not isinstance(results["provenance"]["study"], dict):
            raise TypeError
    except OSError as error:
        raise StudyspecError(f"Cannot read {folder / RESULTS}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise StudyspecError(
            f"{folder / RESULTS} is damaged, or was not written by `studyspec run`."
        ) from None
    return results


def stored_study(
    stored: dict[str, Any],
    folder: Path,
    data_folder: Path | None = None,
    learner: Any = None,
    addresses: BaseStudy | None = None,
) -> Study:
    """It has no path, and so no lock, which may have been amended since."""
    origin = written_in(folder)
    data_folder = data_folder or study_folder(stored["provenance"], origin)
    written = restored(stored["provenance"], origin, data_folder, addresses)
    return validate(Study, _with_learner(written, learner)).located(Source(folder=data_folder))


def _with_learner(study: dict[str, Any], learner: Any) -> dict[str, Any]:
    """The results describe a learner that was given as an object, but cannot hold it."""
    for analysis in study.get("analyses", {}).values() if learner is not None else ():
        if str(analysis.get("learner")).startswith(FROM_PYTHON):
            analysis["learner"] = learner
    return study
