"""The node's encrypted copy of the workstation's camera definitions, so that cameras start without a link."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag
from pydantic import TypeAdapter

from shared.definitions import CameraDefinition
from shared.files import write_private_file
from shared.mqtt import BrokerConfig

log = logging.getLogger(__name__)

_CONTEXT = b"skypicket camera definitions"


@dataclass(frozen=True)
class DefinitionRecord:
    """An applied definition. `source_digest` outlives a removal, and is None for a configured camera."""

    definition: CameraDefinition
    source_digest: str | None = None


_RECORDS_ADAPTER = TypeAdapter(dict[str, DefinitionRecord])


class DefinitionStore:
    """The file `path`. Its key is derived from the broker password, which is not in the node's directory."""

    def __init__(self, path: Path, broker: BrokerConfig) -> None:
        self._path = path
        password = broker.password.get_secret_value() if broker.password else ""
        self._key = hashlib.sha256(_CONTEXT + password.encode()).digest()

    def load_records(self) -> dict[str, DefinitionRecord]:
        """Return the records by uid, or none if the file is unusable. The workstation then resends them."""
        try:
            decryptor = Cobblestone256Decryptor(self._key, _CONTEXT)
            return _RECORDS_ADAPTER.validate_json(
                decryptor.update(self._path.read_bytes()) + decryptor.finalize()
            )
        except FileNotFoundError:
            return {}
        except OSError, ValueError, InvalidTag:
            log.error(
                "%s is damaged, or the broker password has changed: the cameras that were added at the "
                "workstation start once it is connected",
                self._path,
            )
            return {}

    def save_records(self, records: dict[str, DefinitionRecord]) -> bool:
        """Durably replace the file. Return False, after logging the cause, if that fails."""
        encryptor = Cobblestone256Encryptor(self._key, _CONTEXT)
        try:
            write_private_file(
                self._path, encryptor.update(_RECORDS_ADAPTER.dump_json(records)) + encryptor.finalize()
            )
        except OSError as error:
            log.error("The camera definitions cannot be saved: %s", error)
            return False
        return True
