"""The periodic check of the OpenID Connect provider."""

import asyncio
import time
from collections.abc import Callable
from datetime import timedelta

from workstation.clock import Clock
from workstation.db.database import Database
from workstation.services.accounts.openid_connect import ProviderError, check_provider
from workstation.services.accounts.single_sign_on import (
    build_provider_config,
    find_provider,
    record_provider_check,
)
from workstation.workers.periodic import PeriodicThread

PROVIDER_POLL_INTERVAL_SECONDS = 5
PROVIDER_CHECK_INTERVAL = timedelta(seconds=30)
CLIENT_CHECK_INTERVAL_SECONDS = 900  # Long, because the provider logs each as a failed request.


class ProviderCheckWorker(PeriodicThread):
    """Checks the provider every `PROVIDER_CHECK_INTERVAL`. The processes of a site share that schedule."""

    def __init__(self, database: Database, clock: Clock, on_error: Callable[[Exception], None]) -> None:
        super().__init__(
            "single-sign-on",
            self.run_once,
            interval_seconds=PROVIDER_POLL_INTERVAL_SECONDS,
            on_error=on_error,
        )
        self._database, self._clock = database, clock
        self._next_client_check_at = 0.0

    def run_once(self) -> None:
        """Check the provider, if there is one and a check is due, and store the result."""
        problem = None
        with self._database.open_read_session() as session:
            provider = find_provider(session)
            if provider is None or (
                provider.checked_at and abs(self._clock() - provider.checked_at) < PROVIDER_CHECK_INTERVAL
            ):
                return
            try:
                config = build_provider_config(provider)
            except ProviderError as error:
                problem = str(error)
        is_unproven = provider.checked_at is None or provider.problem is not None
        if include_client := is_unproven or time.monotonic() >= self._next_client_check_at:
            self._next_client_check_at = time.monotonic() + CLIENT_CHECK_INTERVAL_SECONDS
        problem = problem or asyncio.run(check_provider(config, include_client=include_client))
        with self._database.begin_write_transaction() as session:
            record_provider_check(
                session, provider_uid=provider.uid, problem=problem, is_test=False, now=self._clock()
            )
