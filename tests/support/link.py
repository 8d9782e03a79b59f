"""A slow network link to a server on loopback."""

import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress


@contextmanager
def slow_link(port, bytes_a_second):
    """Yields a port that leads to `port`, at this rate for each connection and direction."""

    def carry(source, destination):
        with suppress(OSError):
            while chunk := source.recv(16_384):
                time.sleep(len(chunk) / bytes_a_second)
                destination.sendall(chunk)
            destination.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server:
                threading.Thread(target=carry, args=(self.request, server), daemon=True).start()
                carry(server, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()
