"""Renews the server certificate and keeps Mosquitto's credential files current."""

import logging
import time

from workstation.clock import get_utc_now
from workstation.db.secret_key import SecretKeyError
from workstation.server.brokers.credentials import BrokerCredentialStore
from workstation.server.brokers.mosquitto import write_mosquitto_files
from workstation.server.network import list_subject_alternative_names, needs_certificate
from workstation.server.tls import CertificateStore
from workstation.services.backup.key_copies import require_output_key
from workstation.settings import Settings
from workstation.workers.periodic import PeriodicThread

log = logging.getLogger(__name__)

CREDENTIAL_SYNC_INTERVAL_SECONDS = 0.25
CERTIFICATE_CHECK_INTERVAL_SECONDS = 60.0  # Bounds the delay after a clock step or an address change.


class CredentialSyncWorker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._credential_store = BrokerCredentialStore(settings.data_dir)
        self._next_certificate_check_at = 0.0
        self._last_error = ""

    def sync_and_create_thread(self) -> PeriodicThread:
        """Synchronise once, since start-up needs the files, and return an unstarted periodic thread."""
        self._sync_credentials()
        return PeriodicThread(
            "credential-sync",
            self._sync_credentials,
            interval_seconds=CREDENTIAL_SYNC_INTERVAL_SECONDS,
            on_error=self._log_error_once,
        )

    def _sync_credentials(self) -> None:
        settings = self._settings
        if time.monotonic() >= self._next_certificate_check_at and needs_certificate(settings):
            self._next_certificate_check_at = time.monotonic() + CERTIFICATE_CHECK_INTERVAL_SECONDS
            self._renew_certificate()
        if settings.mosquitto_dir and self._credential_store.may_have_changed():
            write_mosquitto_files(settings.mosquitto_dir, settings.data_dir)

    def _renew_certificate(self) -> None:
        """Renew the server certificate if necessary. Without the secret key, an existing one stays in use."""
        certificates = CertificateStore(self._settings.data_dir)
        try:
            require_output_key(self._settings)  # A new CA would create a new key.
            certificates.ensure_server_certificate(
                list_subject_alternative_names(self._settings), get_utc_now()
            )
        except SecretKeyError as error:
            if not certificates.server_pem_path.exists():
                raise
            self._log_error_once(error)

    def _log_error_once(self, error: Exception) -> None:
        error_text = getattr(error, "strerror", None) or str(error)
        if error_text != self._last_error:
            log.error("Cannot update the server certificate or Mosquitto's credential files: %s", error)
        self._last_error = error_text
