"""A web server on the loopback interface, which can imitate the Hub and misbehave."""

import hashlib
import json
import re
import ssl
import subprocess
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

SIGNATURE = "signature-that-must-stay-secret"


@dataclass
class Request:
    method: str
    path: str  # as it was sent
    headers: dict
    sent: int = 0  # the bytes of the body that it was promised


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.record = Request(self.command, self.path, dict(self.headers))
        self.server.requests.append(self.record)
        time.sleep(self.server.delay)
        if not (self.server.fault and self.server.fault(self)):
            self.server.serve(self)

    do_HEAD = do_GET

    def begin(self, status, size, headers):
        self.send_response(status)
        for name, value in ({"Content-Length": size} | headers).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.record.sent = size if self.command == "GET" else 0

    def answer(self, status, headers=(), body=b""):
        self.begin(status, len(body), dict(headers))
        self.wfile.write(body[: self.record.sent])
        return True

    def send_file(self, path, headers=(), cut_at=None, most=None):
        """`cut_at` drops the connection after that many bytes; `most` shortens the range."""
        if not path.is_file():
            return self.answer(404)
        about = path.stat()
        size, etag = about.st_size, f'"{about.st_mtime_ns:x}-{about.st_size:x}"'
        headers = {"ETag": etag} | dict(headers)
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        first, count, status = 0, size, 200
        if asked and self.server.has_ranges and self.headers.get("If-Range", etag) == etag:
            first, status = int(asked[1]), 206
            if first >= size:
                return self.answer(416, {"Content-Range": f"bytes */{size}"})
            count = min(int(asked[2] or size) + 1, size, first + (most or size)) - first
            headers.setdefault("Content-Range", f"bytes {first}-{first + count - 1}/{size}")
        self.begin(status, count, headers)
        if cut_at is not None and cut_at < count:
            self.record.sent, self.close_connection = cut_at, True
        if self.record.sent:
            with path.open("rb") as file:
                self.connection.sendfile(file, first, self.record.sent)
        return True


class Server(ThreadingHTTPServer):
    """Serves a folder. `fault` sees each request first, and returns true if it has answered."""

    request_queue_size = 128
    has_ranges = True
    fault = None
    delay = 0.0

    def __init__(self, root, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.requests = Path(root), []
        self.url = f"http{'s' * bool(certificate)}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *failure):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Clients hang up on what they no longer want."""

    @property
    def sent(self):
        return sum(request.sent for request in self.requests)

    def serve(self, handler):
        handler.send_file(self.root / unquote(urlsplit(handler.path).path).lstrip("/"))


class Hub(Server):
    """One repository, owner/model, whose commits are folders. Weights lie on a second server."""

    token = None  # that it demands
    page_size = 1000

    def __init__(self, root):
        super().__init__(root)
        self.refs = {}
        self.signature = SIGNATURE
        self.cdn = Server(root)
        self.cdn.fault = lambda handler: self.signature not in handler.path and handler.answer(403)

    def __enter__(self):
        self.cdn.__enter__()
        return super().__enter__()

    def __exit__(self, *failure):
        self.cdn.__exit__()
        super().__exit__()

    def commit(self, revision="main"):
        """The empty folder of a new commit."""
        name = hashlib.sha1(bytes(len(list(self.root.iterdir())))).hexdigest()
        self.refs[revision] = name
        (self.root / name).mkdir()
        return self.root / name

    def serve(self, handler):
        url = urlsplit(handler.path)
        start = "/(?:api/(?:models|datasets)/|datasets/)?"
        place = re.fullmatch(start + r"(\w+/\w+)/(resolve|tree)/([^/]+)/?(.*)", url.path)
        if not place or place[1] != "owner/model":
            return handler.answer(401, {"X-Error-Code": "RepoNotFound"})
        if self.token and handler.headers.get("Authorization") != f"Bearer {self.token}":
            return handler.answer(401, {"X-Error-Code": "GatedRepo"})
        revision, path = unquote(place[3]), unquote(place[4])
        commit = self.refs.get(revision, revision)
        if not (self.root / commit).is_dir():
            return handler.answer(404, {"X-Error-Code": "RevisionNotFound"})
        target, headers = self.root / commit / path, {"X-Repo-Commit": commit}
        if not (target.is_dir() if place[2] == "tree" else target.is_file()):
            return handler.answer(404, headers | {"X-Error-Code": "EntryNotFound"})
        if place[2] == "tree":
            return self.send_listing(handler, commit, target, url)
        if target.suffix == ".json":
            return handler.send_file(target, headers)
        headers |= {
            "Location": f"{self.cdn.url}/{commit}/{quote(path)}?{self.signature}",
            "X-Linked-Size": target.stat().st_size,
            "X-Linked-Etag": f'"{hashlib.sha256(str(target).encode()).hexdigest()}"',
        }
        return handler.answer(302, headers)

    def send_listing(self, handler, commit, folder, url):
        entries = [
            {
                "type": "directory" if path.is_dir() else "file",
                "path": str(path.relative_to(self.root / commit)),
                "size": path.stat().st_size,
                "oid": "0" * 40,
            }
            for path in sorted(folder.iterdir())
        ]
        first = int(parse_qs(url.query).get("cursor", [0])[0])
        end = first + self.page_size
        link = f'<{self.url}{url.path}?cursor={end}>; rel="next"' if end < len(entries) else None
        return handler.answer(200, {"Link": link}, json.dumps(entries[first:end]).encode())


def make_certificate(path, name="IP:127.0.0.1"):
    """A key and a certificate that signs itself, in one file."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "-"]
    subject = ["-subj", "/CN=test", "-addext", f"subjectAltName={name}"]
    made = subprocess.run(
        ["openssl", "req", "-x509", *key, *subject], capture_output=True, check=True
    )
    path.write_bytes(made.stdout)
    return path
