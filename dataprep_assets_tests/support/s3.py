"""moto's S3 server on loopback, with a log of its requests and faults on demand."""

import logging
import threading
from contextlib import contextmanager
from dataclasses import dataclass

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response


@dataclass
class Logged:
    method: str
    path: str
    query: str
    sent: int = 0


def error(status, code):
    return Response(f"<Error><Code>{code}</Code><Message>{code}</Message></Error>", status)


class Server:
    def __init__(self):
        self.log, self.fault = [], lambda request: None
        """Gives a response in the place of the real one, or "drop" or "cut" for the connection."""
        self._app = DomainDispatcherApplication(create_backend_app)

    def __call__(self, environ, start_response):
        request = Request(environ)
        self.log.append(logged := Logged(request.method, request.path, environ["QUERY_STRING"]))
        if (fault := self.fault(logged)) and fault != "cut":
            request.get_data()
            if fault == "drop":
                environ["werkzeug.socket"].shutdown(2)
                raise ConnectionError
            return fault(environ, start_response)
        response = Response.from_app(self._app, environ, buffered=True)
        logged.sent = len(response.data) * (request.method == "GET")
        if fault and logged.sent > 1:
            start_response(response.status, list(response.headers))
            return [response.data[: logged.sent // 2]]
        return response(environ, start_response)


@contextmanager
def serving():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    app = Server()
    server = make_server("127.0.0.1", 0, app, threaded=True)
    app.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield app
    finally:
        server.shutdown()
