"""A web server that records what reaches it, over HTTP/1 and HTTP/2, with TLS or without."""

import contextlib
import queue
import select
import socket
import ssl
import threading
from dataclasses import dataclass, field

import h2.config
import h2.connection
import h2.events
import h2.exceptions

MOST_KEPT = 1 << 20  # of a request's body


@dataclass
class Request:
    method: str
    target: str
    version: str
    fields: list
    body: bytes = b""
    size: int = 0

    def __getitem__(self, name):
        return ", ".join(value for key, value in self.fields if key.lower() == name)

    def add(self, data):
        self.size += len(data)
        self.body += data[: MOST_KEPT - len(self.body)]

    def __str__(self):
        return "".join([f"{self.method} {self.target}\n", *(f"{k}: {v}\n" for k, v in self.fields)])


@dataclass
class Response:
    body: object = b""  # bytes, or an iterator of them for a stream
    status: int = 200
    fields: dict = field(default_factory=dict)
    trailers: dict = field(default_factory=dict)  # in HTTP/2
    take_over: object = None  # in HTTP/1: called with the socket, in place of all the above

    def head(self):
        length = {"content-length": len(self.body)} if isinstance(self.body, bytes) else {}
        return {name: str(value) for name, value in (length | self.fields).items()}

    def pieces(self):
        return [self.body] if isinstance(self.body, bytes) else self.body


def echo(request):
    return Response(str(request).encode())


class Origin:
    """Serves on `listener`. `routes` has a function for each path that is not to be echoed."""

    def __init__(self, listener, context=None, only_http2=False):
        self.port = listener.getsockname()[1]
        self.requests = []
        self.routes = {}
        self._context, self._only_http2 = context, only_http2
        self._listener = listener
        self._sockets = []
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        for each in self._sockets:
            with each, contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    @property
    def targets(self):
        return [f"{request.method} {request.target}" for request in self.requests]

    def respond(self, request):
        self.requests.append(request)
        return self.routes.get(request.target.partition("?")[0], self.routes.get("*", echo))(
            request
        )

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                caller = self._listener.accept()[0]
                caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._serve, args=(caller,), daemon=True).start()

    def _serve(self, caller):
        self._sockets.append(twin := caller.dup())
        with contextlib.suppress(OSError, ValueError, h2.exceptions.ProtocolError), twin, caller:
            with self._context.wrap_socket(caller, True) if self._context else caller as link:
                if self._only_http2 or (self._context and link.selected_alpn_protocol() == "h2"):
                    Http2Side(self, link).serve()
                else:
                    self._serve_http1(link)

    def _serve_http1(self, link):
        with link.makefile("rb") as lines:
            while first := lines.readline().decode("latin-1"):
                fields = []
                while line := lines.readline().decode("latin-1").strip("\r\n"):
                    name, _, value = line.partition(":")
                    fields.append((name, value.strip()))
                request = Request(*first.split(), fields)
                if request["expect"] == "100-continue":
                    link.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
                read_body(lines, request)
                response = self.respond(request)
                if response.take_over:
                    return response.take_over(link)
                write_response(link, request, response)
                if request["connection"] == "close":
                    break
        return None


def read_body(lines, request):
    def take(size):
        while size and (data := lines.read1(min(size, 1 << 20))):
            request.add(data)
            size -= len(data)

    if request["transfer-encoding"]:
        while size := int(lines.readline(), 16):
            take(size)
            lines.readline()
        lines.readline()
    take(int(request["content-length"] or 0))


def write_response(link, request, response):
    head = response.head()
    if is_chunked := "content-length" not in head:
        head["transfer-encoding"] = "chunked"
    lines = [f"HTTP/1.1 {response.status} Fine", *(f"{k}: {v}" for k, v in head.items()), "", ""]
    link.sendall("\r\n".join(lines).encode())
    if request.method == "HEAD":
        return
    for piece in response.pieces():
        link.sendall(b"%x\r\n%s\r\n" % (len(piece), piece) if is_chunked else piece)
    if is_chunked:
        link.sendall(b"0\r\n\r\n")


class Http2Side:
    """One connection. Each response is made by a thread, and sent by this one."""

    def __init__(self, origin, link):
        self._origin, self._link = origin, link
        config = h2.config.H2Configuration(client_side=False, header_encoding="latin-1")
        self._state = h2.connection.H2Connection(config)
        self._requests, self._made, self._unsent = {}, {}, {}

    def serve(self):
        self._state.initiate_connection()
        while True:
            is_busy = [self._send_some(stream) for stream in list(self._made)]
            self._link.sendall(self._state.data_to_send())
            timeout = 0 if any(is_busy) else 0.002 if self._made else None
            is_pending = isinstance(self._link, ssl.SSLSocket) and self._link.pending()
            if is_pending or select.select([self._link], [], [], timeout)[0]:
                if not (data := self._link.recv(1 << 16)):
                    return
                for event in self._state.receive_data(data):
                    self._on_event(event)

    def _on_event(self, event):
        if isinstance(event, h2.events.RequestReceived):
            head = dict(event.headers)
            request = Request(head[":method"], head[":path"], "HTTP/2", list(event.headers))
            self._requests[event.stream_id] = request
        elif isinstance(event, h2.events.DataReceived):
            self._requests[event.stream_id].add(event.data)
            self._state.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, h2.events.StreamEnded):
            self._made[event.stream_id] = made = queue.Queue(4)
            arguments = (self._requests.pop(event.stream_id), made)
            threading.Thread(target=self._make, args=arguments, daemon=True).start()
        elif isinstance(event, h2.events.StreamReset):
            self._made.pop(event.stream_id, None)

    def _make(self, request, made):
        response = self._origin.respond(request)
        made.put([(":status", str(response.status)), *response.head().items()])
        for piece in response.pieces() if request.method != "HEAD" else ():
            made.put(piece)
        made.put(response.trailers)

    def _send_some(self, stream):
        if not self._unsent.get(stream) and self._made[stream].empty():
            return False
        item = self._unsent.pop(stream, None) or self._made[stream].get()
        if isinstance(item, list):
            self._state.send_headers(stream, item)
        elif isinstance(item, dict):
            del self._made[stream]
            if item:
                self._state.send_headers(stream, list(item.items()), end_stream=True)
            else:
                self._state.end_stream(stream)
        else:
            size = min(self._state.local_flow_control_window(stream), 16384)
            self._unsent[stream] = memoryview(item)[size:]
            if size == 0:
                return False
            self._state.send_data(stream, bytes(item[:size]))
        return True
