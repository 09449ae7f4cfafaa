"""An S3 server (moto) behind a gate that limits keys to a prefix, causes faults and counts requests."""

import contextlib
import logging
import threading
from urllib.parse import urlencode

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

KEYS = {
    "AWS_ACCESS_KEY_ID": "tester",
    "AWS_SECRET_ACCESS_KEY": "not-a-real-key",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def refusal(status, code):
    return Response(f"<Error><Code>{code}</Code><Message>From the gate</Message></Error>", status, mimetype="text/xml")


@contextlib.contextmanager
def serving(application):
    """Gives its HOST:PORT."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, application, threaded=True)
    thread = threading.Thread(target=server.serve_forever, args=[0.01])
    thread.start()
    try:
        yield f"127.0.0.1:{server.port}"
    finally:
        server.shutdown()
        thread.join()


def moto():
    return DomainDispatcherApplication(create_backend_app)


class Gate:
    """With a `prefix`, it acts as a policy that allows PREFIX* and listings of it.

    `fault` sees each request and a function that passes it on, and may give an answer of its own.
    """

    def __init__(self, server, bucket, prefix=None):
        self._server, self.bucket, self.prefix = server, bucket, prefix
        self.requests, self.refused, self.fault = [], [], lambda request, forward: None

    def uri(self, path):
        return f"s3://{self.bucket}/{path}?{urlencode({'endpoint_override': self.address, 'scheme': 'http'})}"

    def _allows(self, request):
        key = request.path.removeprefix(f"/{self.bucket}").removeprefix("/")
        listed = request.args.get("prefix", "") if request.method == "GET" else ""
        return self.prefix is None or (key or listed).startswith(self.prefix)

    def _answer(self, request):
        def forward():
            return Response.from_app(self._server, request.environ, buffered=True)

        self.requests.append(request)
        if not self._allows(request):
            self.refused.append(f"{request.method} {request.full_path}")
            return refusal(403, "AccessDenied")
        answer = self.fault(request, forward) or forward()
        # S3 tells that a file is missing only to those who may list the bucket.
        return refusal(403, "AccessDenied") if self.prefix and answer.status_code == 404 else answer

    def __call__(self, environ, start_response):
        return self._answer(Request(environ))(environ, start_response)
