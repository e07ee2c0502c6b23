"""A Modbus TCP relay on loopback. It is written from the protocol, independently of pymodbus."""

import socket
import struct
import threading
import time
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

_READ_COILS, _WRITE_COIL, _ILLEGAL_ADDRESS = 1, 5, 2


class ModbusRelay(ThreadingTCPServer):
    """Unit 1, with eight coils. `writes` has the (coil, value, Unix time) of each effective write.

    `queued_faults` apply to the next writes: "ignore" acknowledges one without effect, and "disconnect" drops
    the connection. While `is_offline`, every request drops it.
    """

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _ModbusHandler)
        self.coils, self.writes, self.queued_faults, self.is_offline = [False] * 8, [], [], False
        self.target = {"kind": "modbus", "host": "127.0.0.1", "port": self.server_address[1]}
        self.connections = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.reboot()

    def reboot(self):
        """Drop the connections and reset the coils."""
        self.coils = [False] * 8
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _ModbusHandler(StreamRequestHandler):
    def handle(self):
        relay = self.server
        relay.connections.append(self.connection)
        while len(request := self.rfile.read(12)) == 12 and not relay.is_offline:
            transaction_id, _, _, unit, function, coil, value = struct.unpack(">HHHBBHH", request)
            if unit != 1:
                continue
            if coil >= len(relay.coils):
                response = bytes([function | 0x80, _ILLEGAL_ADDRESS])
            elif function == _READ_COILS:
                response = bytes([function, 1, relay.coils[coil]])
            else:
                assert function == _WRITE_COIL
                fault, response = relay.queued_faults and relay.queued_faults.pop(0), request[7:]
                if fault == "disconnect":
                    return
                if not fault:
                    relay.coils[coil] = value == 0xFF00
                    relay.writes.append((coil, value == 0xFF00, time.time()))
            self.wfile.write(struct.pack(">HHHB", transaction_id, 0, len(response) + 1, unit) + response)
