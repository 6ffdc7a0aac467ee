"""Web archives, as warcio writes them."""

import io

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

DATE = "2025-03-04T05:06:07Z"


def page(text, head=""):
    menu = '<nav><a href="/">Home</a> <a href="/about">About</a></nav>'
    return f"<html><head>{head}</head><body>{menu}<article><p>{text}</p></article></body></html>"


class Crawl:
    def __init__(self, gzip=True):
        self._stream = io.BytesIO()
        self._writer = WARCWriter(self._stream, gzip=gzip)
        self._writer.write_record(self._writer.create_warcinfo_record("a.warc", {"a": "b"}))
        self.ends = [self._stream.tell()]

    def add(self, kind, url, body, **options):
        named = {"WARC-Date": DATE, "WARC-Record-ID": f"<urn:test:{len(self.ends) + 1}>"}
        record = self._writer.create_warc_record(
            url, kind, io.BytesIO(body), len(body), warc_headers_dict=named, **options
        )
        self._writer.write_record(record)
        self.ends.append(self._stream.tell())
        return self

    def response(self, url, body, status="200 OK", **headers):
        named = {"Content-Type": "text/html"} | {k.replace("_", "-"): v for k, v in headers.items()}
        http = StatusAndHeaders(status, list(named.items()), protocol="HTTP/1.1")
        body = body.encode() if isinstance(body, str) else body
        return self.add("response", url, body, http_headers=http)

    def request(self, url):
        http = StatusAndHeaders("GET / HTTP/1.1", [], is_http_request=True)
        return self.add("request", url, b"", http_headers=http)

    def conversion(self, url, text):
        return self.add("conversion", url, text.encode(), warc_content_type="text/plain")

    @property
    def data(self):
        return self._stream.getvalue()
