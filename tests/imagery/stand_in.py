"""A provider on this machine: files by range, a STAC API, tokens that expire, limits and redirects."""

import json
import re
import threading
import time
import zlib
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qs, unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        server = self.server
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if server.stopped:
            self.close_connection = True
            return
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        self.start, self.end = (int(wanted[1]), int(wanted[2]) + 1) if wanted else (0, None)
        with server.lock:
            server.requests.append((self.path, self.start, dict(self.headers)))
            server.busy += 1
            server.busiest = max(server.busiest, server.busy)
        time.sleep(server.delay)
        answer = server.fault(self) or self.answer()
        with server.lock:
            server.busy -= 1
        self.reply(*answer)

    do_HEAD = do_POST = do_GET

    def answer(self):
        server, address = self.server, urlsplit(self.path)
        if address.path.startswith("/api/sas/v1/token/") and server.uses_of_a_token:
            server.tokens[token := f"secret{next(server.numbers)}"] = server.uses_of_a_token
            expiry = datetime.now(UTC) + timedelta(seconds=server.stated_life)
            return 200, {"token": f"sp=rl&sig={token}", "msft:expiry": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"}
        if address.path in ("/", ""):
            links = [{"rel": "search", "href": f"{server.url}/search", "method": "POST"}]
            return 200, {"type": "Catalog", "id": "simulated", "links": links}
        if address.path == "/search":
            asked = json.loads(self.body)
            first, last = asked.get("datetime", "0/9").split("/")
            items = [item for item in server.items if item["collection"] in asked["collections"]]
            return 200, {
                "features": [item for item in items if first <= item["properties"]["datetime"] <= last]
            }
        if server.uses_of_a_token:
            if not (token := parse_qs(address.query).get("sig")):
                return (404,)
            with server.lock:
                server.tokens[token[0]] = left = server.tokens.get(token[0], 0) - 1
            if left < 0:
                return (403,)
        name = unquote(self.path if address.path.endswith(".py") else address.path)
        if not (path := server.folder / name.lstrip("/")).is_file():
            return (404,)
        status = path.stat()
        if not server.by_range:
            server.sent += status.st_size
            return 200, path.read_bytes()
        tag = {"ETag": zlib.crc32(f"{status.st_mtime_ns}".encode()), "Accept-Ranges": "bytes"}
        with path.open("rb") as file:
            file.seek(self.start)
            part = file.read(self.end and self.end - self.start)
        server.sent += len(part)
        if self.end is None:
            return 200, part, tag
        return (
            206,
            part,
            tag | {"Content-Range": f"bytes {self.start}-{self.start + len(part) - 1}/{status.st_size}"},
        )


class StandIn(ThreadingHTTPServer):
    """``fault(request)`` may give a status, a body and headers to send in place of the answer."""

    request_queue_size = 512
    delay = sent = busy = busiest = 0
    by_range, stopped = True, False
    uses_of_a_token, stated_life = None, 3600

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.url, self.lock = folder, f"http://127.0.0.1:{self.server_port}", threading.Lock()
        self.items, self.requests, self.tokens, self.numbers = [], [], {}, count()
        self.fault = lambda request: None

    def handle_error(self, *_):
        """A client may hang up on a whole file."""

    def add_item(self, name, collection, day, files, **properties):
        assets = {
            key: {"href": href if "://" in href else f"{self.url}/{href}"} for key, href in files.items()
        }
        properties |= {"datetime": f"{day}T08:00:00Z"}
        item = {
            "type": "Feature",
            "id": name,
            "collection": collection,
            "properties": properties,
            "assets": assets,
        }
        self.items.append(item)

    def stop(self):
        self.stopped = True
        self.shutdown()
        self.server_close()


@contextmanager
def standing_in(folder):
    server = StandIn(folder)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.stop()
