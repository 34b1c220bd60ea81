"""A mock of a chat server, on loopback."""

import json
import math
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-very-secret"


class Mock(BaseHTTPRequestHandler):
    """It says yes where the label is in the document, unless the server's `fault` has a reply."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = body["messages"][-1]["content"]
        self.server.asked.append(body)
        document, label = re.search(r"Document:\n(.*)\n\n.* (\w+)\?", message, re.S).groups()
        p = self.server.sure if label in document else 0.05
        top = {"Yes": p / 2, " yes": p / 2, "no": 0.99 - p, "Maybe": 0.005}
        status, headers, content = self.server.fault(body, document) or (200, {}, completion(top))
        if self.headers["Authorization"] != f"Bearer {self.server.key}":
            status, content = 401, self.headers["Authorization"].replace("/", "\\/").encode()
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        with suppress(ConnectionError):  # The client may have given up.
            self.wfile.write(
                content if isinstance(content, bytes) else json.dumps(content).encode()
            )

    def log_message(self, *_):
        pass


def completion(top):
    listed = [{"token": token, "logprob": math.log(p)} for token, p in top.items()]
    return {"model": "m", "choices": [{"logprobs": {"content": [{"top_logprobs": listed}]}}]}


class Server(ThreadingHTTPServer):
    request_queue_size = 64
    key = KEY
    sure = 0.9

    def fault(self, body, document):
        return None


@contextmanager
def chat_server(port=0):
    with Server(("127.0.0.1", port), Mock) as made:
        made.asked = []
        made.url = f"http://127.0.0.1:{made.server_port}/v1"
        threading.Thread(target=made.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield made
        finally:
            made.shutdown()
