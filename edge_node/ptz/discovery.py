"""WS-Discovery of the ONVIF cameras on the node's networks.

Only the library's messages are used. Its daemon would listen on every interface, and poll continuously.
"""

import logging
import select
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from urllib.parse import unquote, urlsplit
from xml.dom import minidom

import psutil
from wsdiscovery import QName
from wsdiscovery.actions import constructProbe, parseProbeMatchMessage
from wsdiscovery.message import createSOAPMessage

from shared.requests import MAX_DISCOVERED_DEVICES, DiscoveredDevice

log = logging.getLogger(__name__)

MULTICAST_ENDPOINT = ("239.255.255.250", 3702)
PROBE_COUNT = 3  # A datagram may be lost.
PROBE_INTERVAL_SECONDS = 1.0  # A device may delay its answer by 0.5 s.
MAX_DATAGRAM_BYTES = 65_535
_CAMERA_TYPE = QName("http://www.onvif.org/ver10/network/wsdl", "NetworkVideoTransmitter", "dn")
_SCOPE_PREFIX = "onvif://www.onvif.org/"


def list_interface_addresses() -> list[str]:
    """Return the IPv4 addresses of this machine."""
    return [
        address.address
        for addresses in psutil.net_if_addrs().values()
        for address in addresses
        if address.family == socket.AF_INET
    ]


def discover_devices() -> list[DiscoveredDevice]:
    """Probe every interface, and return the cameras that answer, by address. The probe crosses no router."""
    devices: dict[str, DiscoveredDevice] = {}
    with ExitStack() as stack:
        sockets = {
            address: stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            for address in list_interface_addresses()
        }
        for _ in range(PROBE_COUNT):
            for address, probe_socket in sockets.items():
                _send_probe(probe_socket, address)
            for payload, sender in _receive_datagrams(list(sockets.values())):
                if len(devices) < MAX_DISCOVERED_DEVICES:
                    devices |= {device.onvif_address: device for device in _parse_devices(payload, sender)}
    return [devices[address] for address in sorted(devices)][:MAX_DISCOVERED_DEVICES]


def _send_probe(probe_socket: socket.socket, interface_address: str) -> None:
    probe = createSOAPMessage(constructProbe([_CAMERA_TYPE], None)).encode()
    with suppress(OSError):  # The interface is down, or has no multicast.
        probe_socket.setsockopt(
            socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(interface_address)
        )
        probe_socket.sendto(probe, MULTICAST_ENDPOINT)


def _receive_datagrams(sockets: list[socket.socket]) -> Iterator[tuple[bytes, str]]:
    """Yield (payload, sender's IP address) for PROBE_INTERVAL_SECONDS."""
    deadline = time.monotonic() + PROBE_INTERVAL_SECONDS
    while (remaining_seconds := deadline - time.monotonic()) > 0:
        for readable_socket in select.select(sockets, [], [], remaining_seconds)[0]:
            payload, (sender, _) = readable_socket.recvfrom(MAX_DATAGRAM_BYTES)
            yield payload, sender


def _parse_devices(payload: bytes, sender: str) -> list[DiscoveredDevice]:
    """Return the devices in a ProbeMatches message, or none if it is malformed."""
    devices = []
    try:
        # Whatever the Action header says: some devices misspell it.
        for match in parseProbeMatchMessage(minidom.parseString(payload)).getProbeResolveMatches():
            scopes = dict(
                scope.getValue().removeprefix(_SCOPE_PREFIX).partition("/")[::2]
                for scope in match.getScopes()
            )
            # A device lists an address for each of its interfaces. The one that answered is reachable.
            address = min(match.getXAddrs(), key=lambda candidate: urlsplit(candidate).hostname != sender)
            name, hardware = (unquote(scopes.get(key, "")) or None for key in ("name", "hardware"))
            devices.append(DiscoveredDevice(onvif_address=address, name=name, hardware=hardware))
    except Exception as error:  # The parser's errors share no base class.
        log.warning("Ignored a malformed discovery answer from %s: %s", sender, type(error).__name__)
    return devices
