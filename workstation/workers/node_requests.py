"""Request and reply over MQTT: the workstation's calls of a node's actions, and a node's model downloads."""

import logging
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from shared.commands import Commands
from shared.errors import UserError
from shared.messages import Message, generate_id
from shared.models import ModelChunkRequest
from shared.mqtt import MqttClient
from shared.requests import NodeAction, NodeReply, NodeRequest
from shared.topics import get_commands_topic, parse_node_id
from workstation.db.database import Database
from workstation.errors import ConflictError
from workstation.services.models.rollout import read_model_chunk
from workstation.workers.periodic import PeriodicThread

log = logging.getLogger(__name__)

MAX_PENDING_REQUESTS = 8  # Each occupies a thread of the web server.
TRANSIT_TIMEOUT_SECONDS = 5.0  # Added to an action's own timeout.
DOWNLOAD_POLL_INTERVAL_SECONDS = 5.0


class ReplyTimeoutError(ConflictError):
    """The node did not reply in time. It may nevertheless have run the action."""


class NodeRequestClient:
    """Sends requests through `mqtt_client`. Every process receives every reply, and keeps its own."""

    def __init__(self, mqtt_client: MqttClient) -> None:
        self._mqtt_client = mqtt_client
        self._reply_queues: dict[tuple[str, str], queue.SimpleQueue[NodeReply]] = {}  # By (node, request id).
        self._slots = threading.Semaphore(MAX_PENDING_REQUESTS)

    def call_action[Parameters: Message, Result: Message](
        self, node_name: str, action: NodeAction[Parameters, Result], parameters: Parameters
    ) -> Result:
        """Run `action` on the node and return its result. It blocks, so call it outside any transaction.

        Raises UserError with the node's error, and ConflictError if no valid reply arrives.
        """
        request = NodeRequest(
            id=generate_id(), action=action.name, parameters=parameters.model_dump(mode="json")
        )
        reply = self._send_request(node_name, request, action.timeout_seconds + TRANSIT_TIMEOUT_SECONDS)
        if reply.error:
            raise UserError(reply.error)
        try:
            return action.result_type.model_validate(reply.result)
        except ValidationError:
            raise ConflictError(f"Node {node_name} sent an invalid reply to {action.name}") from None

    def handle_reply(self, topic: str, payload: bytes) -> None:
        """Pass a reply to the call that awaits it. Any other is dropped."""
        with suppress(ValueError, KeyError):
            if self._reply_queues:
                reply = NodeReply.decode(payload)
                self._reply_queues[parse_node_id(topic), reply.id].put(reply)

    def _send_request(self, node_name: str, request: NodeRequest, timeout_seconds: float) -> NodeReply:
        if not self._slots.acquire(blocking=False):
            raise ConflictError(
                f"{MAX_PENDING_REQUESTS} requests to nodes are in progress. Try again shortly"
            )
        replies = self._reply_queues[node_name, request.id] = queue.SimpleQueue()
        try:
            if not self._mqtt_client.publish(
                get_commands_topic(node_name), Commands(requests=[request]).encode()
            ):
                raise ConflictError("The workstation is not connected to the broker")
            return replies.get(timeout=timeout_seconds)
        except queue.Empty:
            raise ReplyTimeoutError(f"Node {node_name} did not reply within {timeout_seconds:g} s") from None
        finally:
            del self._reply_queues[node_name, request.id]
            self._slots.release()


class ModelChunkServer(PeriodicThread):
    """Answers each node's latest chunk request on a thread, so that the MQTT thread reads no file."""

    def __init__(self, database: Database, data_dir: Path, publish: Callable[[str, bytes], object]) -> None:
        super().__init__(
            "model-chunks",
            self._serve_requests,
            interval_seconds=DOWNLOAD_POLL_INTERVAL_SECONDS,
            on_error=lambda error: log.error("Cannot send a model to a node: %s", error),
        )
        self._database, self._data_dir, self._publish = database, data_dir, publish
        self._requests: dict[str, ModelChunkRequest] = {}

    def handle_request(self, topic: str, payload: bytes) -> None:
        with suppress(ValueError):
            self._requests[parse_node_id(topic)] = ModelChunkRequest.decode(payload)
            self.wake_up()

    def _serve_requests(self) -> None:
        for node_name in list(self._requests):
            request = self._requests.pop(node_name)
            with self._database.open_read_session() as session:
                chunk = read_model_chunk(session, self._data_dir, node_name=node_name, request=request)
            if chunk:
                self._publish(get_commands_topic(node_name), Commands(model_chunk=chunk).encode())
