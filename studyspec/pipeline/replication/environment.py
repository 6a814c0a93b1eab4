"""The software of a replication package: the version of every library, and studyspec itself."""

import base64
import hashlib
import io
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import studyspec
from studyspec.report.appendix import MANUAL


def pinned_versions(used: Mapping[str, str]) -> dict[str, str]:
    """The libraries that a run recorded, at its versions, and all that those need, at the installed ones."""
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    versions: dict[str, str] = {}
    waiting, seen = [(name, "") for name in ("studyspec", *used)], set()
    waiting += [("studyspec", "formats")]
    while waiting:
        if (wanted := waiting.pop()) in seen:
            continue
        seen.add(wanted)
        with suppress(metadata.PackageNotFoundError):
            installed = metadata.distribution(wanted[0])
            versions[canonicalize_name(wanted[0])] = installed.version
            for needed in map(Requirement, installed.requires or ()):
                if needed.marker is None or needed.marker.evaluate({"extra": wanted[1]}):
                    waiting += [(needed.name, extra) for extra in ("", *needed.extras)]
    versions |= {canonicalize_name(name): version for name, version in used.items()}
    # A local version, such as `+cpu`, exists only in its maker's own index.
    return {name: re.sub(r"\+.*", "", version) for name, version in sorted(versions.items())}


def own_wheel() -> tuple[str, bytes]:
    """The running studyspec as a wheel, so that the package needs no index to have this version."""
    installed, root = metadata.distribution("studyspec"), Path(studyspec.__file__).parent
    stem = f"studyspec-{installed.version}"
    files = {
        path.relative_to(root.parent).as_posix(): path.read_bytes()
        for path in sorted(root.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    # An editable install has the manual, which the report quotes, beside the package.
    files |= {f"studyspec/manual/{page.name}": page.read_bytes() for page in sorted(MANUAL.glob("*.md"))}
    about = {
        "METADATA": (installed.read_text("METADATA") or "").partition("\n\n")[0] + "\n",
        "entry_points.txt": installed.read_text("entry_points.txt") or "",
        "WHEEL": "Wheel-Version: 1.0\nGenerator: studyspec\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files |= {f"{stem}.dist-info/{name}": text.encode() for name, text in about.items()}
    files |= {
        f"{stem}.dist-info/licenses/{file.name}": file.read_binary()
        for file in installed.files or ()
        if "licenses" in file.parts
    }
    record = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{stem}.dist-info/RECORD"] = "".join([*record, f"{stem}.dist-info/RECORD,,\n"]).encode()
    with zipfile.ZipFile(wheel := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return f"{stem}-py3-none-any.whl", wheel.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
