"""Loopback TCP utilities: free ports, a fault-injecting proxy and a threaded server."""

import selectors
import socket
import struct
import threading
from contextlib import contextmanager, suppress

LINGER_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        return probe_socket.getsockname()[1]


class TcpFaultProxy:
    """Forwards TCP to `upstream_port` on loopback. While `is_black_hole`, it silently discards all data."""

    def __init__(self, upstream_port):
        self.is_black_hole = self._is_rejecting = False
        self._upstream_address = ("127.0.0.1", upstream_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._generation = 0
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def reset_connections(self):
        """Reset every open connection, and resume normal forwarding for new ones."""
        self._generation += 1
        self.is_black_hole = self._is_rejecting = False

    def reject_connections(self):
        """Reset every open connection, and every new one until `reset_connections` is called."""
        self._is_rejecting = True

    def close(self):
        self.reset_connections()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                threading.Thread(
                    target=self._forward_traffic, args=(self._listener.accept()[0],), daemon=True
                ).start()

    def _forward_traffic(self, client_socket):
        generation = self._generation
        with (
            suppress(OSError),
            client_socket,
            socket.create_connection(self._upstream_address) as upstream_socket,
            selectors.DefaultSelector() as selector,
        ):
            for endpoint, peer in ((client_socket, upstream_socket), (upstream_socket, client_socket)):
                endpoint.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, LINGER_RESET_ON_CLOSE)
                endpoint.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(endpoint, selectors.EVENT_READ, peer)
            while generation == self._generation and not self._is_rejecting:
                for selector_key, _ in selector.select(0.05):
                    data = selector_key.fileobj.recv(16_384)
                    if data and not self.is_black_hole and generation == self._generation:
                        selector_key.data.sendall(data)
                    elif not data:
                        if not self.is_black_hole:
                            return
                        selector.unregister(selector_key.fileobj)


@contextmanager
def run_tcp_server(handle_connection, tls_context=None):
    """Yield the port of a server that calls `handle_connection` on a new thread for each connection."""

    def accept_connections():
        with suppress(OSError):
            while True:
                threading.Thread(target=serve_connection, args=(server.accept()[0],), daemon=True).start()

    def serve_connection(connection):
        with (
            suppress(OSError),
            tls_context.wrap_socket(connection, server_side=True)
            if tls_context
            else connection as client_socket,
        ):
            handle_connection(client_socket)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept_connections, daemon=True).start()
        yield server.getsockname()[1]
        server.shutdown(socket.SHUT_RDWR)
