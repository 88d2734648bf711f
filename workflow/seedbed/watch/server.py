"""Serves the live page on loopback, to whoever has its URL.

Other users of a machine can reach its loopback, so each path begins with a random token. A cookie would not do, since
browsers send it to every port.
"""

import gzip
import hmac
import os
import re
import secrets
import shutil
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from io import BytesIO
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import unquote

import msgspec

from seedbed.config.secrets import Masker
from seedbed.console import explain, print_error
from seedbed.errors import UserError
from seedbed.importers.discovery import MERGED_NAME
from seedbed.reporting.html.page import plotly_source
from seedbed.reporting.masking import MaskedFiles
from seedbed.results.layout import RESOLVED_CONFIG, RUN_RECORD
from seedbed.watch.page import PLOTLY_URL, LivePage

HOST = "127.0.0.1"
# What the report links to. Logs, code, decisions and work files may hold secrets.
_OFFERED = re.compile(
    r"(plots|paper|tables|tuning|videos|runs|\.work/previews)/.+|games/.+\.csv|report\.html|config\.resolved\.yaml"
)
_HTML = "text/html; charset=utf-8"
_TEXT = "text/plain; charset=utf-8"
# Any other file is saved and not shown, so that it can run no script that sees the token.
_TYPES = {".png": "image/png", ".mp4": "video/mp4"}
_HEADERS = {"Referrer-Policy": "no-referrer", "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class PageServer(ThreadingTCPServer):
    """:param port: 0 picks a free one."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, page: LivePage, port: int) -> None:
        self.page = page
        self.lock = threading.Lock()
        self.prefix = f"/{secrets.token_urlsafe(16)}/"
        try:
            super().__init__((HOST, port), _Handler)
        except OSError as error:
            raise UserError(
                f"--port {port}: cannot be used ({error.strerror}). Give another, or leave it out to get a free one."
            ) from None
        self.port = self.server_address[1]
        self.url = f"http://{HOST}:{self.port}{self.prefix}"


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 60

    def handle(self) -> None:
        with suppress(ConnectionError):  # The browser or the tunnel has gone.
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Paths hold the token."""

    def do_GET(self) -> None:
        prefix, path = self.server.prefix, self.path.partition("?")[0]
        if not hmac.compare_digest(path[: len(prefix)].encode(), prefix.encode()):
            self._send(b"Open the whole URL that `seedbed watch` printed.", _TEXT, HTTPStatus.NOT_FOUND)
            return
        name, page = unquote(path.removeprefix(prefix)), self.server.page
        try:
            with self.server.lock:
                content, kind = self._content(name) or self._file(name)
        except FileNotFoundError:
            self._send(b"The report has no such file.", _TEXT, HTTPStatus.NOT_FOUND)
        except Exception as error:
            if not (message := explain(error)):
                print_error(error)
            message = Masker(page.study.plan.study.secrets).message(message or "The terminal shows the error.")
            self._send(message.encode(), _TEXT, HTTPStatus.INTERNAL_SERVER_ERROR)
        else:
            self._send(content, kind)

    def _content(self, name: str) -> tuple[bytes, str] | None:
        page = self.server.page
        if name == "":
            return page.html().encode(), _HTML
        if name == PLOTLY_URL:
            return plotly_source(), "text/javascript; charset=utf-8"
        if name == "state":
            return msgspec.json.encode(page.state()), "application/json"
        for number in range(len(page.study.plan.study.envs)):
            if name in (f"charts-{number}", f"runs-{number}"):
                data = page.charts(number) if name.startswith("charts") else page.runs(number)
                return msgspec.json.encode(data), "application/json"
        return None

    def _file(self, name: str) -> tuple[bytes | Path, str]:
        """A file of the results, as the report would hold it."""
        layout = self.server.page.study.plan.layout
        folder = layout.folder.resolve()
        path = folder / name
        is_offered = _OFFERED.fullmatch(name) and "\0" not in name and path.name != MERGED_NAME
        # A path with `..` or a link in it resolves to another.
        if not is_offered or path.resolve() != path or not os.path.isfile(path):
            raise FileNotFoundError
        if name == layout.report.name:
            return path, _HTML
        if path.name == RUN_RECORD:
            return MaskedFiles(folder).record(path).encode(), _TEXT
        if name == RESOLVED_CONFIG:
            return MaskedFiles(folder).read(path), _TEXT
        return path, _TYPES.get(path.suffix, "application/octet-stream")

    def _send(self, content: bytes | Path, kind: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        headers = _HEADERS | {"Content-Type": kind}
        if isinstance(content, bytes) and "gzip" in self.headers.get("Accept-Encoding", ""):
            content, headers["Content-Encoding"] = gzip.compress(content, 1), "gzip"  # A tunnel may be slow.
        with BytesIO(content) if isinstance(content, bytes) else content.open("rb") as body:
            headers["Content-Length"] = str(body.seek(0, 2))
            body.seek(0)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            shutil.copyfileobj(body, self.wfile)
