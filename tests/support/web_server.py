"""Servers on loopback: one for files, which can be told to misbehave, and one that acts as the Hub."""

import hashlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote


@dataclass
class Reply:
    status: int
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    # The connection drops after so many bytes of the body.
    cut: int | None = None


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    reply: Reply | None = None

    @property
    def path(self):
        return unquote(self.target.partition("?")[0])

    @property
    def query(self):
        return {key: values[0] for key, values in parse_qs(self.target.partition("?")[2]).items()}

    @property
    def range(self):
        first, _, last = self.headers.get("range", "bytes=0-").removeprefix("bytes=").partition("-")
        return int(first), int(last) + 1 if last else None


class WebServer:
    """Serves `root`. `tamper(request, reply)` may return another reply."""

    def __init__(self, root, tls=None):
        self.root, self.log, self.tamper = root, [], lambda request, reply: None
        server = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                request = Request(self.command, self.path, {k.lower(): v for k, v in self.headers.items()})
                reply = server.answer(request)
                reply = request.reply = server.tamper(request, reply) or reply
                server.log.append(request)
                self.send_response(reply.status)
                for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(reply.body[: reply.cut] if self.command == "GET" else b"")
                self.close_connection = reply.cut is not None

            do_HEAD = do_GET

            def log_message(self, *arguments):
                pass

        class Quiet(ThreadingHTTPServer):
            request_queue_size = 64

            def handle_error(self, *arguments):
                """A client hangs up on what it does not want."""

        self.http = Quiet(("127.0.0.1", 0), Handler)
        if tls:
            self.http.socket = tls.wrap_socket(self.http.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.http.server_port}"

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *failure):
        self.http.shutdown()
        self.http.server_close()

    def answer(self, request):
        path = self.root / request.path.lstrip("/")
        if not path.is_dir():
            return file_reply(path, request)
        if not request.path.endswith("/"):
            return Reply(301, {"Location": quote(request.path) + "/"})
        names = ["../", "?C=N", *(quote(each.name) + "/" * each.is_dir() for each in path.iterdir())]
        page = "".join(f'<a href="{name}">{name}</a>' for name in names)
        return Reply(200, {"Content-Type": "text/html"}, f"<html>{page}</html>".encode())

    def ranges_sent(self):
        return sorted((each.range[0], len(each.reply.body)) for each in self.log if each.reply.status == 206)

    def bytes_sent(self):
        return sum(len(each.reply.body) for each in self.log if each.method == "GET")


def file_reply(path, request):
    if not path.is_file():
        return Reply(404)
    size, headers = path.stat().st_size, {"ETag": f'"{path.stat().st_mtime_ns}"'}
    if "range" not in request.headers:
        return Reply(200, headers, path.read_bytes())
    begin, end = request.range[0], min(size, request.range[1] or size)
    if begin >= size:
        return Reply(416)
    with path.open("rb") as file:
        file.seek(begin)
        return Reply(
            206, headers | {"Content-Range": f"bytes {begin}-{end - 1}/{size}"}, file.read(end - begin)
        )


class Hub(WebServer):
    """`root` is the private repository `org/name`. Files of 64 KiB or more lie on `storage`."""

    COMMIT = "0123456789abcdef" * 2 + "01234567"
    TOKEN = "hf_TheTokenOfThisTest"

    def __init__(self, root, storage):
        super().__init__(root)
        self.storage = storage

    def answer(self, request):
        parts = [unquote(part) for part in request.target.partition("?")[0].split("/")[1:]]
        parts = parts[2:] if parts[0] == "api" else parts
        if parts[:2] != ["org", "name"] or request.headers.get("authorization") != f"Bearer {self.TOKEN}":
            return Reply(401, {"X-Error-Code": "RepoNotFound"})
        topic, revision, *rest = parts[2:] or ["revision", "main"]
        if revision not in ("main", "refs/pr/1", self.COMMIT):
            return Reply(404, {"X-Error-Code": "RevisionNotFound"})
        path = self.root.joinpath(*rest)
        if not (path.is_file() if topic == "resolve" else path.is_dir()):
            return Reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": self.COMMIT})
        if topic == "resolve":
            return self.resolve(path, request)
        entries = [self.entry(each) for each in sorted(path.rglob("*"))]
        if topic == "revision":
            siblings = [{"rfilename": each["path"]} for each in entries if each["type"] == "file"]
            return Reply(
                200, {}, json.dumps({"id": "org/name", "sha": self.COMMIT, "siblings": siblings}).encode()
            )
        start = int(request.query.get("cursor", 0))
        link = f'<{self.url}{request.target.partition("?")[0]}?cursor={start + 3}>; rel="next"'
        return Reply(
            200,
            {"Link": link} if entries[start + 3 :] else {},
            json.dumps(entries[start : start + 3]).encode(),
        )

    def entry(self, path):
        data = path.read_bytes() if path.is_file() else b""
        return {
            "type": "file" if path.is_file() else "directory",
            "path": str(path.relative_to(self.root)),
            "size": len(data),
            "oid": hashlib.sha1(data).hexdigest(),
        }

    def resolve(self, path, request):
        entry, headers = self.entry(path), {"X-Repo-Commit": self.COMMIT}
        if entry["size"] < 1 << 16:
            reply = file_reply(path, request)
            return Reply(reply.status, reply.headers | headers | {"ETag": f'"{entry["oid"]}"'}, reply.body)
        location = f"{self.storage.url}/{quote(str(path.relative_to(self.storage.root)))}?Signature=s3cr3t"
        return Reply(
            302,
            headers
            | {"Location": location, "X-Linked-Size": entry["size"], "X-Linked-Etag": f'"{entry["oid"]}"'},
        )
