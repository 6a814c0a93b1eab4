"""The public form of a URL or a path: what may be shown, stored and compared. Only what opens one sees it whole.

A URL loses its user, its password and the parameters that authorise, so a renewed token changes nothing. A parameter
that is not known to be harmless keeps only a hash of its value. An absolute path keeps only a hash of its folder.
Different resources therefore still differ, and the public form of a public form is itself.
"""

import hashlib
import logging
import os
import re
from collections.abc import Callable, Iterator
from copy import copy
from pathlib import Path
from typing import Any
from urllib.parse import unquote

HIDDEN_FOLDER = re.compile(r"<folder [0-9a-f]{8}>")

_AUTHORISES = re.compile(
    r".*(token|secret|passw|signature|credential|session|authoriz|authoris|hmac|(api|access|auth|subscription).?key).*"
    r"|x-(amz|goog|oss)-.*|.*[-_](auth|sig|key)|(aws|google|oss)access.*"
    r"|auth|sig|sas|jwt|bearer|key|rlkey|pass|pwd?|pin|user(name)?|login|e-?mail|ticket|nonce|expires?|expiry"
    r"|policy|key-pair-id|hdnts"
)
_WITH_AZURE_SIGNATURE = re.compile(r"s([vrpteis]|pr|ip|rt|dd|es|k[tesv]|[kau]oid|ktid|cid)|rsc[cdelt]")
_NAMES_A_RESOURCE = re.compile(
    r"(file|version|persistent)?_?id|(file_?)?name|file|path|format|f|version|download|export|bands?|layers?"
    r"|collections?|product|var(iable)?|tile|date|time|datetime|year|month|bbox"
)
_PLAIN = re.compile(r"(?!/)(?!.*://)[\w.,:/ +-]*")
_FILE_NAME = re.compile(r"[\w./-]+\.(tiff?|jp2|nc|json|geojson|csv|parquet|dta|xlsx|gpkg|zip)")

_SCHEME = r"[a-z][a-z0-9+]+://|https?:/"
_URL = re.compile(rf"(?is)(.*?(?:{_SCHEME}))(.*)")
_USER = re.compile(r"(?s)^(?:[^/?#]*@|[^/?#:\[]*:(?![0-9]*(?:[/?#]|$))(?:[^@]*@(?:[^/?#]*@)?|[^/]*$))")
_URL_IN_TEXT = re.compile(
    rf"(?i)(?:\b(?:{_SCHEME})|\?(?=[\w%.-]+=))(?:[^\s/`]*@)?[^\s`\"<>]*[^\s`\"'<>.,:;)\]}}]"
)
_ROOT = r"(?:/(?!vsi)|[A-Za-z]:[\\/]|\\\\)"
_ABSOLUTE = re.compile(rf"{_ROOT}[^\s/\\][^\n]*[/\\][^\n]*")
_PATH_IN_TEXT = re.compile(
    rf"(?<=([`'\"])){_ROOT}[^\s`'\"](?:(?!\1).)*(?=\1)|(?<![^\s(\[=]){_ROOT}[^\s`'\"]*[^\s`'\".,:;)\]}}]"
)


def public(address: str) -> str:
    """The public form of a URL or a path. A relative path is its own."""
    if "://" in address or address.startswith(("/vsi", "http:/", "https:/")):
        return public_url(address)
    if not _ABSOLUTE.fullmatch(address):
        return address
    folder, rest = split_folder(address)
    return f"{hidden_folder(folder)}/{rest}"


def public_url(url: str) -> str:
    """The public form of a URL, of any scheme and with any prefix of GDAL's."""
    if found := _URL.fullmatch(url):
        url = found[1] + _USER.sub("", found[2])
    url = re.sub(r"(?i)(?<=^file://)/.*", lambda path: public(path[0]), url)
    rest, _, fragment = url.partition("#")
    path, _, query = rest.partition("?")
    path = re.sub(r"(?i);j?sessionid=[^/;]*", "", path)
    query, fragment = _parameters(query), _parameters(fragment) if "=" in fragment else fragment
    return path + (f"?{query}" if query else "") + (f"#{fragment}" if fragment else "")


def _parameters(query: str) -> str:
    pairs = [part.partition("=") for part in query.split("&") if part]
    azure = any(name.lower() == "sig" for name, _, _ in pairs)
    kept = []
    for name, equals, value in pairs:
        key, text = unquote(name).lower(), unquote(value)
        is_file = key.endswith("key") and _FILE_NAME.fullmatch(text)
        if not text.strip("="):  # a bare token, perhaps with the padding of base 64
            kept.append(_hashed(name) + equals if len(name) > 8 else name + equals)
        elif is_file or not (_AUTHORISES.fullmatch(key) or (azure and _WITH_AZURE_SIGNATURE.fullmatch(key))):
            harmless = (
                is_file or len(text) <= 4 or (_NAMES_A_RESOURCE.fullmatch(key) and _PLAIN.fullmatch(text))
            )
            kept.append(f"{name}={value if harmless else _hashed(value)}")
    return "&".join(kept)


def _hashed(value: str) -> str:
    return value if re.fullmatch("~[0-9a-f]{8}", value) else f"~{_short_hash(value)}"


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def split_folder(path: str) -> tuple[str, str]:
    """The folder of a path, and the rest. A pattern's folder ends before its first wildcard."""
    path = path.replace("\\", "/")
    folder = re.split(r"[*?\[]", path)[0].rpartition("/")[0]
    return folder, path[len(folder) + 1 :]


def hidden_folder(folder: str | Path) -> str:
    """What stands for an absolute folder."""
    return f"<folder {_short_hash(Path(folder).as_posix())}>"


def way_to(target: str | Path, start: Path) -> str | None:
    """The relative path to ``target``; None where that would spell out its absolute path, or a user's name."""
    target, start = Path(os.path.normpath(target)), Path(os.path.normpath(start))
    shared = next((folder for folder in (start, *start.parents) if target.is_relative_to(folder)), None)
    if shared is None or (shared != target and (shared == shared.parent or shared in Path.home().parents)):
        return None
    return Path(os.path.relpath(target, start)).as_posix()


def public_text(text: str, start: Path | None = None) -> str:
    """A message with each address in its public form. Paths are told from ``start``, where that is discreet."""

    def path(found: re.Match[str]) -> str:
        near = start and _ABSOLUTE.fullmatch(found[0]) and way_to(found[0], start)
        return near or public(found[0])

    return _PATH_IN_TEXT.sub(path, _public_urls(text))


def _public_urls(text: str) -> str:
    return _URL_IN_TEXT.sub(lambda found: public_url(found[0]), text)


def public_value(text: str) -> str:
    """A value of a study file: an address, or text that may quote URLs."""
    whole = re.match(rf"(?i)/vsi|{_ROOT}|(?:{_SCHEME})\S*$", text)
    return public(text) if whole else _public_urls(text)


def public_values(value: Any) -> Any:
    """JSON values, with each address among them in its public form."""
    return map_texts(public_value, value)


def map_texts(change: Callable[[str], str], value: Any) -> Any:
    """A copy of JSON values with each text changed. Keys, and the types of the containers, stay."""
    if isinstance(value, dict):
        changed = copy(value)
        changed.update({key: map_texts(change, item) for key, item in value.items()})
        return changed
    if type(value) in (list, tuple):
        return type(value)(map_texts(change, item) for item in value)
    return change(value) if isinstance(value, str) else value


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def _public_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = public_text(record.getMessage()), ()
    return True


def keep_logs_public(*loggers: str) -> None:
    """These loggers, of libraries that are given whole addresses, then write only public ones."""
    for name in loggers:
        logging.getLogger(name).addFilter(_public_record)
