"""Requests to the servers that a study names, within their limits and with retries.

Every request but a pinned download's goes through `exchange`. `requests` is imported only when one is made.
"""

import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, unquote, urlencode, urljoin, urlsplit

from studyspec.addresses import keep_logs_public, public
from studyspec.errors import StudyspecError
from studyspec.imagery.sources import aws
from studyspec.spec.archives.records import OBJECT_STORE
from studyspec.threads import REQUESTS

if TYPE_CHECKING:
    from requests import Response, Session
    from requests.adapters import HTTPAdapter

Answer = TypeVar("Answer")

TIMEOUT = (15, 60)
"""Seconds to connect, and to wait for the next bytes."""
RETRIES, RETRY_DELAY = 4, 0.5
THROTTLED_RETRIES, LONGEST_WAIT = 10, 120
"""A server that answers 429 is working, and is waited for longer than one that fails."""
DOWN_FOR = 30
"""Seconds for which a server that timed out is not asked for what the cache has."""

keep_logs_public("rasterio._env", "rasterio._err", "rasterio._base", "rasterio._io")


class Unreadable(StudyspecError):
    """A server did not give what it was asked for."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Unreachable(Unreadable):
    """No server answered, or none may be asked."""


class BrokenReply(Exception):
    """Raised by the reader of a reply, to have it asked for again."""


@dataclass(frozen=True)
class Access:
    """How a provider is asked. One that signs its requests overrides the methods. It holds no credential."""

    archive: str | None = None
    """An archive's requests carry nothing from `.netrc`, and its files are not expected to change."""
    connections: int = REQUESTS
    per_second: float | None = None

    def sign(self, url: str, headers: Mapping[str, str]) -> tuple[str, Mapping[str, str]]:
        """The HTTP address to ask, and the headers. Those that it adds follow no redirect.

        Raises StudyspecError where a login is lacking.
        """
        address = on_http(url)
        if not _is_paid_for(url):
            return address, headers
        region = _regions.get(urlsplit(url).netloc, "us-east-1")
        return address, {
            **headers,
            **aws.signed_headers(address, region, {"x-amz-request-payer": "requester"}),
        }

    def has_keys_for(self, url: str) -> bool:
        """Whether an address in a bucket is to be read there, and not at its `alternate`."""
        return _is_paid_for(url)

    def renew(self, url: str, reply: "Response") -> bool:
        """After a refusal: whether to sign and ask again."""
        region = reply.headers.get("x-amz-bucket-region", "")
        if not (url.startswith("s3://") and reply.status_code in (301, 400)):
            return False
        return note_region(url, region)

    def advice(self, url: str, reply: "Response") -> str:
        """What the user can do about a refusal."""
        if not in_bucket(url) or reply.status_code not in (401, 403):
            return ""
        if _is_paid_for(url):
            return "The file is not there, or your keys for AWS were refused."
        paid = f" If its requester pays, and you agree to, set {aws.CONSENT}={urlsplit(url).netloc}."
        return "The file is not there, or its bucket is not public." + (paid if url.startswith("s3") else "")


ANONYMOUS = Access()


def is_remote(location: str) -> bool:
    return location.startswith(("http://", "https://")) or in_bucket(location)


def in_bucket(location: str) -> bool:
    return location.startswith(("s3://", "gs://"))


def _is_paid_for(url: str) -> bool:
    return url.startswith("s3://") and url.split("/")[2] in aws.paid_buckets()


_regions: dict[str, str] = {}


def note_region(url: str, region: str) -> bool:
    """Remembers the region of an `s3://` address's bucket, if that is the name of one."""
    if valid := bool(re.fullmatch(r"[a-z]{2}(-[a-z]+)+-[0-9]", region)):
        _regions[urlsplit(url).netloc] = region
    return valid


def on_http(url: str) -> str:
    """The public address of a file in a bucket. The variables are those that the providers' own clients read."""
    if not in_bucket(url):
        return url
    bucket, _, key = url[len("s3://") :].partition("/")
    if not re.fullmatch(r"[\w.-]+", bucket):
        raise Unreadable(f"Cannot read {public(url)}: that is not the name of a bucket")
    key = quote(unquote(key))
    if url.startswith("gs"):
        server = os.environ.get("STORAGE_EMULATOR_HOST") or "https://storage.googleapis.com"
    elif not (server := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL", "")):
        host = f"s3.{_regions[bucket]}.amazonaws.com" if bucket in _regions else "s3.amazonaws.com"
        if "." not in bucket:  # the certificate covers one label
            return f"https://{bucket}.{host}/{key}"
        server = f"https://{host}"
    return f"{server.rstrip('/')}/{bucket}/{key}"


def follow(base: str, href: str, given: str) -> str:
    """A link's address. The credentials of ``given``, the address in the study, go to its own server and no other."""
    if in_bucket(base) and "://" not in href:  # urljoin knows no such scheme
        return base[:2] + urljoin(f"http{base[2:]}", href).removeprefix("http")
    link, own = urlsplit(urljoin(base, href)), urlsplit(given)
    if (link.scheme, link.hostname, link.port) != (own.scheme, own.hostname, own.port):
        return link.geturl()
    shown = {part.partition("=")[0] for part in urlsplit(public(given)).query.split("&")}
    present = {part.partition("=")[0] for part in link.query.split("&")}
    lacking = [part for part in own.query.split("&") if part.partition("=")[0] not in shown | present]
    signed = _has_signature(present)
    query = "&".join(filter(None, (link.query, *(() if signed else lacking))))
    return link._replace(netloc=link.netloc if "@" in link.netloc else own.netloc, query=query).geturl()


def _has_signature(parameters: set[str]) -> bool:
    """A signature covers the whole query, so nothing may be added to it."""
    return any(name.lower().endswith(("sig", "signature")) for name in parameters)


def with_parameters(url: str, parameters: dict[str, Any]) -> str:
    return f"{url}{'&' if '?' in url else '?'}{urlencode(parameters)}"


class _Server:
    """The requests of this process to one server: how many at once, how often, and when it last timed out."""

    def __init__(self, connections: int, per_second: float | None) -> None:
        self._free, self._lock = threading.Semaphore(connections), threading.Lock()
        self._interval, self._next = 1 / per_second if per_second else 0.0, 0.0
        self.down_until = 0.0

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._free:
            while True:
                with self._lock:
                    if (wait := self._next - (now := time.monotonic())) <= 0:
                        self._next = now + self._interval
                        break
                time.sleep(wait)
            yield

    def hold_back(self, seconds: float) -> None:
        with self._lock:
            self._next = max(self._next, time.monotonic() + seconds)


_servers: dict[tuple[object, ...], _Server] = {}


def _server(url: str, access: Access) -> _Server:
    limits = (access.connections, access.per_second)
    return _servers.setdefault((urlsplit(url).netloc, *limits), _Server(*limits))


@cache
def _connections(_process: int) -> "HTTPAdapter":
    """Kept open between requests, which saves a handshake on each."""
    from requests.adapters import HTTPAdapter

    return HTTPAdapter(pool_connections=32, pool_maxsize=OBJECT_STORE)


@cache
def _confined(archive: bool, added: frozenset[str]) -> type["Session"]:
    from requests import Session

    class Confined(Session):
        def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
            for name in added:
                prepared_request.headers.pop(name, None)
            if not (archive or added):
                super().rebuild_auth(prepared_request, response)
            elif self.should_strip_auth(response.request.url, prepared_request.url):
                prepared_request.headers.pop("Authorization", None)

    return Confined


def _session(access: Access, added: set[str]) -> "Session":
    session = _confined(bool(access.archive), frozenset(added))()
    for scheme in ("http://", "https://"):
        session.mount(scheme, _connections(os.getpid()))
    return session


def _login(url: str, access: Access, signed: bool) -> Any:
    """Given none, `requests` would send what `.netrc` has, even its `default`. An archive gets its address's own."""
    parts = urlsplit(url)
    if not (access.archive or signed):
        return None
    if parts.username and not signed:
        return unquote(parts.username), unquote(parts.password or "")
    return lambda request: request


def _asked_wait(reply: "Response") -> float:
    """`Retry-After` is seconds or a date."""
    text = reply.headers.get("Retry-After", "0")
    try:
        return (
            float(text)
            if text.isdecimal()
            else (parsedate_to_datetime(text) - datetime.now(UTC)).total_seconds()
        )
    except (TypeError, ValueError):
        return 0.0


class _NoLogin(Unreachable):
    """What the cache has needs none."""


def _signed(url: str, headers: Mapping[str, str], access: Access) -> tuple[str, Mapping[str, str]]:
    try:
        return access.sign(url, headers)
    except Unreadable:
        raise
    except StudyspecError as error:
        raise _NoLogin(f"Cannot read {public(url)}: {error}") from None


def exchange(
    url: str,
    read: Callable[["Response"], Answer],
    access: Access = ANONYMOUS,
    headers: Mapping[str, str] | None = None,
    body: Any = None,
    kept: bool = False,
) -> Answer:
    """What ``read`` makes of a successful reply to a GET, or with a ``body`` to a POST.

    ``kept`` says that the cache can stand in, so a server that does not answer is not tried again.
    """
    from requests import RequestException, Timeout

    failed, server = f"Cannot read {public(url)}", _server(url, access)
    if os.environ.get("STUDYSPEC_OFFLINE", "0") not in ("", "0"):
        raise Unreachable(f"{failed}: STUDYSPEC_OFFLINE is set, and the cache does not have it")
    if kept and time.monotonic() < server.down_until:
        raise Unreachable(f"{failed}: no connection")
    faults = throttled = renewals = 0
    while True:
        reply, wait = None, 0.0
        try:
            with server.turn():
                address, sent = _signed(url, headers or {}, access)
                session = _session(access, set(sent) - set(headers or {}))
                options = {
                    "headers": sent,
                    "json": body,
                    "auth": _login(address, access, "Authorization" in set(sent) - set(headers or {})),
                    "timeout": TIMEOUT,
                }
                with session.request(
                    "GET" if body is None else "POST", address, stream=True, **options
                ) as reply:
                    if 200 <= (status := reply.status_code) < 300:
                        return read(reply)
                    advice = access.advice(url, reply)
            wait = _asked_wait(reply)
            error = Unreadable(f"{failed}: HTTP {status}. {advice}".rstrip(". "), status)
            if status == 429 and (throttled := throttled + 1) <= THROTTLED_RETRIES:
                server.hold_back(min(max(wait, RETRY_DELAY * 2 ** min(throttled - 1, 6)), LONGEST_WAIT))
                continue
            if status not in (408, 500, 502, 503, 504):
                if (renewals := renewals + 1) <= RETRIES and access.renew(url, reply):
                    continue
                raise error
        except _NoLogin:
            raise
        except Unreachable as fault:  # of the server that signs
            error = fault
        except BrokenReply as fault:
            error = Unreadable(f"{failed}: {fault}")
        except RequestException as fault:  # its text quotes the whole address
            error = Unreadable(f"{failed}: the reply is cut off")
            if reply is None:
                error = Unreachable(f"{failed}: no connection")
                server.down_until = time.monotonic() + DOWN_FOR * isinstance(fault, Timeout)
        if (faults := faults + 1) > RETRIES or (kept and isinstance(error, Unreachable)):
            raise error
        time.sleep(min(max(wait, RETRY_DELAY * 2 ** (faults - 1)), LONGEST_WAIT))


def get_json(
    url: str,
    body: Any = None,
    headers: dict[str, str] | None = None,
    access: Access = ANONYMOUS,
    kept: bool = False,
) -> Any:
    """The JSON at an address; with a ``body``, the reply to a POST."""

    def read(reply: "Response") -> Any:
        try:
            return json.loads(reply.content)
        except ValueError:
            raise BrokenReply("the reply is cut off, or is not JSON") from None

    return exchange(url, read, access, headers, body, kept)
