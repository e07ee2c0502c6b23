"""Generates Mosquitto's ACL and credential files, receives from it, and bans nodes that flood it."""

import hashlib
import logging
import threading
import time
from base64 import b64encode
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import SecretStr

from shared.files import write_if_changed
from shared.media import MAX_PREVIEW_BYTES
from shared.rate_limiter import RateLimiter
from shared.topics import get_publish_topics, get_subscribe_topics, parse_node_id
from workstation.server.brokers.credentials import (
    BAN_DURATION_SECONDS,
    WORKSTATION_USERNAME,
    BrokerCredentialStore,
)
from workstation.server.brokers.limits import BURST_SECONDS, compute_packet_cost
from workstation.server.brokers.node_subscriber import NodeSubscriber
from workstation.server.tls import CertificateStore
from workstation.settings import Settings
from workstation.workers.ingest.service import IngestService
from workstation.workers.periodic import PeriodicThread

log = logging.getLogger(__name__)

MOSQUITTO_WORKSTATION_PORT = 8884
SUBSCRIPTION_REFRESH_INTERVAL_SECONDS = 0.5
# A conforming node resends about 4 messages per second. A limit near the rate at which a busy workstation
# reads would never be exceeded.
MAX_DROPPED_PER_SECOND, DROPPED_BURST_SECONDS = 20, 10.0
# A conforming node sends up to 256 previews per second, and a full lease's worth in a burst after a stall.
PREVIEW_RATE_MULTIPLIER = 4
MAX_PREVIEW_MESSAGE_BYTES = 2 * MAX_PREVIEW_BYTES  # Allows for base64 encoding and the bounding boxes.


def write_mosquitto_files(output_directory: Path, data_dir: Path) -> None:
    """Write the ACL, the server certificate and the password files, omitting banned nodes.

    Unchanged files are not rewritten, since each change makes Mosquitto reload.
    """
    credential_store = BrokerCredentialStore(data_dir)
    password_entries = {
        username: _format_password_entry(username, password)
        for username, password in credential_store.read_passwords().items()
        if not credential_store.is_banned(username)
    }
    file_contents = {
        "acl": _build_acl().encode(),
        "server.pem": CertificateStore(data_dir).server_pem_path.read_bytes(),
        "workstation.passwords": password_entries.pop(WORKSTATION_USERNAME, b""),
        "nodes.passwords": b"".join(password_entries.values()),
    }
    for name, content in file_contents.items():
        write_if_changed(output_directory / name, content)


def apply_mosquitto_credentials(settings: Settings) -> Settings:
    """Return `settings` with the workstation's port, credentials, CA and subscription group for Mosquitto."""
    credential_store = BrokerCredentialStore(settings.data_dir)
    certificates = CertificateStore(settings.data_dir)
    explicit_fields = settings.model_fields_set
    return settings.model_copy(
        update={
            "broker_port": settings.broker_port
            if "broker_port" in explicit_fields
            else MOSQUITTO_WORKSTATION_PORT,
            "broker_username": WORKSTATION_USERNAME,
            "broker_password": SecretStr(credential_store.get_or_create_password(WORKSTATION_USERNAME)),
            "broker_ca": certificates.broker_ca_path,
            "broker_group": credential_store.get_or_create_subscription_group(),
        }
    )


def _build_acl() -> str:
    def to_acl_pattern(topic: str) -> str:
        return topic.replace("/NODE/", "/%u/")

    lines = [
        f"user {WORKSTATION_USERNAME}",
        "topic readwrite #",
        *(f"pattern write {to_acl_pattern(topic)}" for topic in get_publish_topics("NODE")),
        *(f"pattern read {to_acl_pattern(topic)}" for topic in get_subscribe_topics("NODE")),
    ]
    return "".join(f"{line}\n" for line in lines)


def _format_password_entry(username: str, password: str) -> bytes:
    """Return a line in the format of mosquitto_passwd.

    Passwords have 256 random bits, so one PBKDF2 iteration and a deterministic salt are sufficient.
    """
    salt = hashlib.sha256(username.encode()).digest()[:12]
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, 1)
    return b"%s:$7$1$%s$%s\n" % (username.encode(), b64encode(salt), b64encode(digest))


class MosquittoRateEnforcer:
    """Temporarily bans a node that floods the broker, which has no rate limit.

    Mosquitto applies a ban about 0.5 s later. So the node is also excluded at once through `set_nodes`, which
    takes the ids of all nodes and those of the banned ones.
    """

    def __init__(
        self,
        credential_store: BrokerCredentialStore,
        set_nodes: Callable[[Collection[str], Collection[str]], None],
    ) -> None:
        self._credential_store, self._set_nodes = credential_store, set_nodes
        self._message_limiter = RateLimiter(BURST_SECONDS)
        self._drop_limiter = RateLimiter(DROPPED_BURST_SECONDS)
        self._preview_limiter = RateLimiter(BURST_SECONDS)
        self._refresh_lock = threading.Lock()

    def refresh_subscriptions(self) -> None:
        """Call `set_nodes`. Call this periodically, for new nodes, expired bans and other processes' bans."""
        with self._refresh_lock:
            self._set_nodes(
                self._credential_store.list_node_ids(), self._credential_store.list_banned_node_ids()
            )

    def record_dropped_message(self, topic: str, size_bytes: int) -> None:
        """Charge a message that the ingest queue dropped to its node.

        Accepted messages are not charged: a node with a backlog also sends quickly, but waits for receipts.
        """
        node_id = parse_node_id(topic)
        self._enforce_rate_limit(self._message_limiter, node_id, compute_packet_cost(size_bytes))
        self._enforce_rate_limit(self._drop_limiter, node_id, 1 / MAX_DROPPED_PER_SECOND)

    def record_preview(self, topic: str, size_bytes: int) -> None:
        """Charge a preview to its node. Its size counts only above `MAX_PREVIEW_MESSAGE_BYTES`."""
        cost_seconds = (
            compute_packet_cost(size_bytes if size_bytes > MAX_PREVIEW_MESSAGE_BYTES else 0)
            / PREVIEW_RATE_MULTIPLIER
        )
        self._enforce_rate_limit(self._preview_limiter, parse_node_id(topic), cost_seconds)

    def _enforce_rate_limit(self, limiter: RateLimiter, node_id: str, cost_seconds: float) -> None:
        if limiter.reserve_tokens(node_id, cost_seconds, time.monotonic()):
            limiter.reset_key(node_id)
            if not self._credential_store.is_banned(node_id):
                log.warning(
                    "Node %s exceeded the broker rate limit and is banned for %d s",
                    node_id,
                    BAN_DURATION_SECONDS,
                )
                self._credential_store.ban_node(node_id)
            self.refresh_subscriptions()


@contextmanager
def receive_from_mosquitto(settings: Settings, ingest: IngestService) -> Iterator[None]:
    """During the `with` block, pass the events and heartbeats of each node that is not banned to `ingest`."""
    subscriber = NodeSubscriber(settings.broker_config, ingest.event_topic_filters, ingest.enqueue_event)

    def set_nodes(node_ids: Collection[str], banned_ids: Collection[str]) -> None:
        subscriber.set_nodes(node_ids, excluded_ids=banned_ids)
        ingest.restrict_media_subscriptions(set(node_ids).difference(banned_ids) if banned_ids else None)

    rate_enforcer = MosquittoRateEnforcer(BrokerCredentialStore(settings.data_dir), set_nodes)
    ingest.on_message_dropped = rate_enforcer.record_dropped_message
    ingest.on_preview = rate_enforcer.record_preview
    refresh_thread = PeriodicThread(
        "rate-enforcer",
        rate_enforcer.refresh_subscriptions,
        interval_seconds=SUBSCRIPTION_REFRESH_INTERVAL_SECONDS,
        on_error=lambda error: log.error("Cannot read the list of nodes: %s", error),
    )
    with subscriber, refresh_thread:
        yield
