"""Providers that need the user's own login. Each sends it to its own hosts alone, and is never given a mirror."""

import os
import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlsplit

from studyspec.errors import StudyspecError
from studyspec.extras import require
from studyspec.imagery.sources import aws
from studyspec.imagery.sources.interface import ListedScene
from studyspec.imagery.sources.remote import Access

if TYPE_CHECKING:
    from requests import Response

EARTHDATA_HOSTS = re.compile(r"https://([a-z0-9.-]+\.earthdatacloud|ladsweb\.modaps\.eosdis)\.nasa\.gov")
COPERNICUS_S3, COPERNICUS_PROFILE = "https://eodata.dataspace.copernicus.eu", "cdse"
NO_PROJECT = "earthengine-legacy"
"""What Earth Engine's client writes in an address for no project."""
_logging_in = threading.Lock()


def _earthdata_login() -> str:
    """A token for the user and password in the environment or in `.netrc`. It lasts far longer than a run."""
    from requests import RequestException

    client = require("earthaccess")
    for strategy in ("environment", "netrc"):
        try:
            return str(client.Auth().login(strategy).token["access_token"])
        except client.exceptions.LoginStrategyUnavailable:
            continue
        except client.exceptions.LoginAttemptFailure:
            raise StudyspecError("NASA Earthdata refused your user name or password") from None
        except (RequestException, KeyError):
            raise StudyspecError("NASA Earthdata's login cannot be reached, or gave no token") from None
    raise StudyspecError("no login for NASA Earthdata was found in the environment or in `.netrc`")


@cache
def _token_or_fault() -> str | StudyspecError:
    """A refused password is tried once, and not for every file, which would lock the account."""
    try:
        return _earthdata_login()
    except StudyspecError as error:
        return error


@dataclass(frozen=True)
class Earthdata(Access):
    def sign(self, url: str, headers: Mapping[str, str]) -> tuple[str, Mapping[str, str]]:
        if not EARTHDATA_HOSTS.fullmatch("://".join(urlsplit(url)[:2])):
            return super().sign(url, headers)
        with _logging_in:
            token = os.environ.get("EARTHDATA_TOKEN", "").strip() or _token_or_fault()
        if isinstance(token, StudyspecError):
            raise StudyspecError(f"{token}\nA token in EARTHDATA_TOKEN needs no client and no password.")
        return url, {**headers, "Authorization": f"Bearer {token}"}

    def advice(self, url: str, reply: "Response") -> str:
        refused = reply.status_code in (401, 403)
        return (
            "Your Earthdata token may have expired, or you have not accepted the data's terms."
            if refused
            else ""
        )


@dataclass(frozen=True)
class Copernicus(Access):
    """The Data Space's own S3 server. Its HTTP `alternate` addresses need another login."""

    def has_keys_for(self, url: str) -> bool:
        return url.startswith("s3://eodata/")

    def sign(self, url: str, headers: Mapping[str, str]) -> tuple[str, Mapping[str, str]]:
        if not self.has_keys_for(url):
            return super().sign(url, headers)
        address = f"{COPERNICUS_S3}/{quote(unquote(url.removeprefix('s3://')))}"
        return address, {**headers, **aws.signed_headers(address, "default", {}, COPERNICUS_PROFILE)}

    def advice(self, url: str, reply: "Response") -> str:
        refused = reply.status_code in (401, 403)
        return f"The keys under `[{COPERNICUS_PROFILE}]` may have expired." if refused else ""


def at_finest(scene: ListedScene) -> ListedScene:
    """The Data Space has each band at several resolutions, as `B04_10m` and `B04_20m`, under one common name."""
    found = sorted(
        filter(None, (re.fullmatch(r"(\w+)_([126]0)m", key) for key in scene.assets)), key=lambda key: key[2]
    )
    finest = {key[1]: scene.assets[key[0]] for key in reversed(found)}
    return replace(scene, assets=finest) if finest else scene


@dataclass(frozen=True)
class RequesterPays(Access):
    """Nothing is asked of a bucket whose charges the user has not agreed to."""

    def has_keys_for(self, url: str) -> bool:
        return url.startswith("s3://")

    def sign(self, url: str, headers: Mapping[str, str]) -> tuple[str, Mapping[str, str]]:
        if url.startswith("s3://") and (bucket := urlsplit(url).netloc) not in aws.paid_buckets():
            raise StudyspecError(
                f"AWS charges you for reading it. To agree to that, set {aws.CONSENT}={bucket}"
            )
        return super().sign(url, headers)


@cache
def _google_login() -> tuple[Any, str]:
    """The credentials that Earth Engine's client has, and their Cloud project. The client's own state is untouched."""
    client = require("ee")
    try:
        credentials = client.data.get_persistent_credentials()
    except (client.EEException, ValueError):
        raise StudyspecError(
            "Earth Engine has no login, or it has lapsed. Run `earthengine authenticate`"
        ) from None
    if not (project := credentials.quota_project_id or getattr(credentials, "project_id", None)):
        raise StudyspecError("Earth Engine has no Cloud project. Run `earthengine set_project PROJECT`")
    return credentials, project


@dataclass(frozen=True)
class Google(Access):
    """Earth Engine. The project goes into an address only as it is sent, and so is in no result or cache key."""

    home: str | None = None
    """The one server that is sent the login; None for a mirror."""

    def sign(self, url: str, headers: Mapping[str, str]) -> tuple[str, Mapping[str, str]]:
        if not (self.home and url.startswith(f"{self.home}/")):
            return super().sign(url, headers)
        require("ee")
        faults, transport = require("google.auth.exceptions"), require("google.auth.transport.requests")
        try:
            with _logging_in:
                credentials, project = _google_login()
                if not credentials.valid:
                    credentials.refresh(transport.Request())
                signed = dict(headers)
                credentials.apply(signed)
        except faults.GoogleAuthError as error:
            raise StudyspecError(f"Google's login gave no token ({type(error).__name__})") from None
        if f"earth-engine:{project}" not in aws.paid_buckets():
            raise StudyspecError(
                f"Google charges the Cloud project `{project}` for this, unless it is registered as noncommercial. "
                f"To agree to that, set {aws.CONSENT}=earth-engine:{project}"
            )
        return url.replace(f"/projects/{NO_PROJECT}/image:", f"/projects/{project}/image:"), signed

    def renew(self, url: str, reply: "Response") -> bool:
        if not self.home or reply.status_code != 401 or reply.history:
            return False
        with _logging_in:
            credentials, _ = _google_login()
            if reply.request.headers.get("Authorization") == f"Bearer {credentials.token}":
                credentials.token = None  # another thread may have renewed it already
        return True

    def advice(self, url: str, reply: "Response") -> str:
        """Its own words say which of many things is wrong: the asset, the project's registration, a quota."""
        with suppress(ValueError, KeyError, TypeError):
            return " ".join(str(reply.json()["error"]["message"]).split())[:500]
        return ""
