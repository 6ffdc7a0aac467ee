"""A stand-in for the Hugging Face hub on loopback, which serves folders as repositories."""

import hashlib
import json
import math
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

_API = re.compile(r"/api/(?:datasets|models)/([^/]+/[^/]+)(?:/([\w-]+)(?:/[^/]+/?(.*))?)?")
_FILE = re.compile(r"(?:/datasets)?/([^/]+/[^/]+)/resolve/[^/]+/(.*)")
_COMMIT = "c" * 40


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, body, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def answer(self):
        url = urlsplit(self.path)
        self.server.calls.append(url.path)
        if time.monotonic() < self.server.busy_until:
            return self.reply(
                429, {}, Retry_After=math.ceil(self.server.busy_until - time.monotonic())
            )
        path = unquote(url.path)
        api, file = _API.fullmatch(path), _FILE.fullmatch(path)
        name = (api or file)[1] if api or file else "none"
        repository = self.server.root / name
        if not repository.is_dir():
            return self.reply(401, {}, X_Error_Code="RepoNotFound")
        if name in self.server.gated and (file or api[2] == "auth-check"):
            return self.reply(403, {}, X_Error_Code="GatedRepo")
        if file:
            return self.send_file(repository / file[2])

        def entries(paths):
            return [
                {
                    "type": "file" if one.is_file() else "directory",
                    "path": str(one.relative_to(repository)),
                    "size": one.stat().st_size,
                    "oid": hashlib.sha1(one.read_bytes() if one.is_file() else b"").hexdigest(),
                }
                for one in paths
                if one.exists()
            ]

        if api[2] == "paths-info":
            asked = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            return self.reply(200, entries(repository / one for one in asked["paths"]))
        if api[2] != "tree":
            siblings = [{"rfilename": one["path"]} for one in entries(repository.rglob("*.*"))]
            return self.reply(200, {"id": name, "sha": _COMMIT, "siblings": siblings})
        if not (repository / api[3]).is_dir():
            return self.reply(404, {}, X_Error_Code="EntryNotFound")
        pattern = "**/*" if "recursive=true" in url.query.lower() else "*"
        paths = sorted((repository / api[3]).glob(pattern))
        first = int(parse_qs(url.query).get("cursor", [0])[0])
        rest = f"{self.server.url}{url.path}?recursive={pattern != '*'}&cursor={first + 1000}"
        link = {"Link": f'<{rest}>; rel="next"'} if paths[first + 1000 :] else {}
        return self.reply(200, entries(paths[first:][:1000]), **link)

    do_GET = do_HEAD = do_POST = answer

    def send_file(self, file):
        if not file.is_file():
            return self.reply(404, {}, X_Error_Code="EntryNotFound")
        data, headers = file.read_bytes(), {"X_Repo_Commit": _COMMIT}
        headers["ETag"] = f'"{hashlib.sha1(data).hexdigest()}"'
        if span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            headers["Content_Range"] = f"bytes {span[1]}-{span[2]}/{len(data)}"
            data = data[int(span[1]) : int(span[2]) + 1]
        if self.command == "GET":
            self.server.sent.append((file.name, len(data)))
        return self.reply(206 if span else 200, data, **headers)


@contextmanager
def serving(root):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.root, server.gated, server.sent = root, set(), []
        server.calls, server.busy_until = [], 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
