"""Serves only a project's data cards and status page, to browsers on this machine."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from dataprep_assets.errors import DataprepError, explain
from dataprep_assets.orchestration.card_links import CARD_PATH, HOST, cards_port, keep_cards_port
from dataprep_assets.storage.location import Location

_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'",
    # A build keeps its id when its card is written again.
    "Cache-Control": "no-cache",
}


class CardServer(ThreadingHTTPServer):
    output: Location
    """The project's output folder, which changes with the project file."""
    front_page: Callable[[], bytes] | None = None


class _Handler(BaseHTTPRequestHandler):
    server: CardServer

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        # A web page could reach this port under a name of its own that resolves to loopback.
        if self.headers.get("Host", "").partition(":")[0] not in (HOST, "localhost"):
            self.send_error(HTTPStatus.FORBIDDEN)
        elif path == "/" and self.server.front_page:
            self._send(self.server.front_page())
        elif not CARD_PATH.match(path):
            self.send_error(HTTPStatus.NOT_FOUND, explain="Only data cards are served here")
        else:
            try:
                self._send((self.server.output / path.removeprefix("/")).read())
            except FileNotFoundError:
                self.send_error(HTTPStatus.NOT_FOUND, explain="This build is gone")
            except DataprepError as error:
                self.send_error(HTTPStatus.BAD_GATEWAY, explain=explain(error))

    def _send(self, page: bytes) -> None:
        self.send_response(HTTPStatus.OK)
        for name, value in (_HEADERS | {"Content-Length": str(len(page))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(page)

    def log_message(self, format: str, *arguments: object) -> None:
        """Keep requests out of the terminal."""


@contextmanager
def serving_cards(output: Location, home: Path) -> Iterator[CardServer]:
    """Serve the cards at the instance's port. If it is taken, choose and store another port."""
    try:
        server = CardServer((HOST, cards_port(home)), _Handler)
    except (OSError, OverflowError):
        server = CardServer((HOST, 0), _Handler)
    with server:
        server.output = output
        keep_cards_port(home, server.server_port)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
