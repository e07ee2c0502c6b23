"""The channel that switches one coil of a Modbus TCP device."""

import logging
import socket

from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException
from pymodbus.pdu import PDUexception

from workstation.schemas.outputs.targets import ModbusTarget
from workstation.services.outputs.channels import base
from workstation.services.outputs.channels.base import OutputConfig, OutputContext, RelayChannel
from workstation.services.outputs.delivery_queue import DeliveryResult
from workstation.services.outputs.notifications import Notification

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # It would log every retry.

_EXCEPTION_MEANINGS = {
    1: "the device does not support coils",
    2: "the device has no such coil. Addresses start at 0",
    4: "the device has failed",
    6: "the device is busy",
    10: "the gateway has no path to the unit",
    11: "the unit does not answer the gateway",
}


class _BlockingModbusClient(ModbusTcpClient):
    """Uses pymodbus's socket code. Its default event loop notices a closed connection only at the timeout."""

    _run_async = False


class ModbusChannel(RelayChannel):
    """Write the coil unless it has the desired value, and read it back, over a persistent connection."""

    refresh_interval_seconds = 1.0

    def __init__(self, target: ModbusTarget, _: OutputConfig, __: OutputContext) -> None:
        self._target = target
        self._client = _BlockingModbusClient(
            target.host, port=target.port, timeout=base.RELAY_TIMEOUT_SECONDS, retries=0
        )

    def set_state(self, is_on: bool, notification: Notification) -> DeliveryResult:
        target = self._target
        if not self._client.connect():
            # pymodbus discards the cause, so connect again to raise it.
            socket.create_connection((target.host, target.port), base.RELAY_TIMEOUT_SECONDS).close()
            raise ConnectionError
        try:
            return self._set_coil(is_on != target.inverted)
        except ModbusException:
            return DeliveryResult(
                "failed",
                f"Connected, but unit {target.unit} sent no Modbus reply: check the port and unit id",
            )

    def close(self) -> None:
        self._client.close()

    def _set_coil(self, value: bool) -> DeliveryResult:
        client, coil, unit = self._client, self._target.coil, self._target.unit
        response = client.read_coils(coil, device_id=unit)
        if not response.isError() and response.bits[:1] != [value]:
            response = client.write_coil(coil, value, device_id=unit)
            if not response.isError():
                response = client.read_coils(coil, device_id=unit)
        if isinstance(response, PDUexception):
            meaning = _EXCEPTION_MEANINGS.get(response.exception_code, "the device refused the request")
            return DeliveryResult("failed", f"Modbus exception {response.exception_code}: {meaning}")
        if response.bits[:1] != [value]:
            return DeliveryResult("failed", f"Coil {coil} does not keep the value written to it")
        return DeliveryResult("delivered", f"Coil {coil} reads {value:d}")
