"""`studyspec archives`."""

from typing import Annotated

import typer

from studyspec.errors import StudyError, StudyspecError
from studyspec.spec.archives import archives as every_archive
from studyspec.spec.archives import find_archive, unknown_archive
from studyspec.spec.archives.records import LOGINS, Archive
from studyspec.spec.sensors import sensors


def archives(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, all.")] = None,
    probe: Annotated[bool, typer.Option("--probe", help="Try each: find a scene and read a pixel.")] = False,
    endpoint: Annotated[
        str | None, typer.Option(metavar="URL", help="With --probe, a mirror to try.")
    ] = None,
) -> None:
    """List the archives that a study can name, their licences and the login that each needs."""
    if unknown := [name for name in names or () if not find_archive(name)]:
        raise StudyspecError(unknown_archive(unknown[0]).replace("\n", " "))
    if endpoint and not probe:
        raise StudyspecError("`--endpoint` goes with `--probe`.")
    chosen = list(filter(None, map(find_archive, names or every_archive())))
    if probe:
        if left := [] if names else [archive for archive in chosen if archive.provider in LOGINS]:
            print(f"These need a login, and are tried only by name: {', '.join(each.name for each in left)}")
        raise typer.Exit(0 if _probe([each for each in chosen if each not in left], endpoint) else 1)
    print("\n\n".join(map(_described, chosen)))


def _described(archive: Archive) -> str:
    bands = (
        [band.name for band in sensors()[archive.sensor].bands] if archive.sensor else ["each collection's"]
    )
    cited = archive.citation
    facts = {
        "versions": ", ".join(version.name for version in archive.versions),
        "bands": ", ".join(bands) if len(bands) < 20 else f"{bands[0]} to {bands[-1]}",
        "licence": archive.licence,
        "cite": f"{cited.authors} ({cited.year}), {cited.title}",
        "login": LOGINS.get(archive.provider, "none"),
        "address": archive.address,
    }
    return "\n".join(
        [f"{archive.name}: {archive.title}", *(f"  {key:9} {text}" for key, text in facts.items())]
    )


def _probe(chosen: list[Archive], endpoint: str | None) -> bool:
    """Whether all could be read."""
    from studyspec.imagery.archives.probe import empty_cache, probe
    from studyspec.threads import thread_pool

    def tried(archive: Archive) -> tuple[bool, str]:
        try:
            return True, probe(archive, endpoint)
        except StudyError as error:
            return False, error.findings[0].message
        except StudyspecError as error:
            return False, str(error).splitlines()[0]

    passed = True
    with empty_cache(), thread_pool(remote=True) as pool:
        for archive, (worked, said) in zip(chosen, pool.map(tried, chosen), strict=True):
            print(f"{'ok' if worked else 'FAILED':6} {archive.name}: {said}", flush=True)
            passed &= worked
    return passed
