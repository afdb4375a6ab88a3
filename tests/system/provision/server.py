"""A loopback web server that misbehaves on cue. It is also a proxy, but only to its `peer`."""

import select
import socket
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_CONNECT(self):
        peer = self.server.peer
        self.server.proxied.append(self.path)
        if peer is None or self.path != urlsplit(peer.url).netloc:
            return self.send_error(403)
        self.send_response(200)
        self.end_headers()
        with socket.create_connection(peer.server_address) as far:
            other = {far: self.connection, self.connection: far}
            while True:
                source = select.select(list(other), [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return None
                other[source].sendall(data)

    def do_GET(self):
        server = self.server
        if not self.path.startswith("/"):
            server.proxied.append(self.path)
        name = urlsplit(self.path).path[1:]
        start = int(self.headers.get("Range", "bytes=0-")[len("bytes=") : -1])
        server.requests.append((name, start))
        script = server.scripts[name]
        cue = script.pop(0) if script else None
        if callable(cue):
            cue = cue()
        if isinstance(cue, int):
            return self.send_error(cue)
        if isinstance(cue, str) and "://" in cue:
            self.send_response(302)
            self.send_header("Location", cue)
            return self.end_headers()
        if name not in server.files:
            return self.send_error(404)
        return self.send_file(server.files[name], 0 if cue == "no ranges" else start, cue)

    def send_file(self, data, start, cue):
        if start >= len(data) > 0:
            return self.send_error(416)
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
        if cue != "no length":
            self.send_header("Content-Length", str(len(data) - start))
        self.end_headers()
        end = (start + len(data)) // 2 if cue in ("cut", "stall") else len(data)
        self.wfile.write(data[start:end])
        return self.rfile.read() if cue == "stall" else None


class Server(ThreadingHTTPServer):
    """`scripts[name]` lists a cue for each coming request: an HTTP status, a URL to redirect to,
    "cut", "stall", "no ranges", "no length", or a function to call first."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls is not None:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.files = {}
        self.scripts = defaultdict(list)
        self.requests = []
        self.proxied = []
        self.peer = None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""

    def stop(self):
        self.shutdown()
        self.server_close()
