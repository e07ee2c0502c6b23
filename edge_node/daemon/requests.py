"""Execution of the workstation's requests, each on its own thread."""

import logging
import threading
from collections import deque
from collections.abc import Callable

from pydantic import ValidationError

from shared.commands import Commands
from shared.errors import UserError
from shared.messages import Message
from shared.requests import NodeAction, NodeReply, NodeRequest

log = logging.getLogger(__name__)

MAX_CONCURRENT_REQUESTS = 2  # Per action. A connection test decodes video beside the running cameras.
REQUEST_HISTORY_SIZE = 100


class RequestServer:
    """Calls the handler of each request's action, and passes the reply to `publish_reply`."""

    def __init__(self, publish_reply: Callable[[NodeReply], object]) -> None:
        self._publish_reply = publish_reply
        self._handlers: dict[str, Callable[[NodeRequest], Message]] = {}
        self._slots: dict[str, threading.Semaphore] = {}
        self._recent_ids: deque[str] = deque(maxlen=REQUEST_HISTORY_SIZE)  # QoS 1 may deliver one twice.

    def register_handler[Parameters: Message, Result: Message](
        self, action: NodeAction[Parameters, Result], handler: Callable[[Parameters], Result]
    ) -> None:
        """Serve `action`. `handler` must return within its timeout. The user sees a `UserError`'s message."""

        def handle_request(request: NodeRequest) -> Result:
            try:
                parameters = action.parameters_type.model_validate(request.parameters)
            except ValidationError:
                raise UserError(f"The parameters of {action.name} are not valid for this node") from None
            return handler(parameters)

        self._handlers[action.name] = handle_request
        self._slots[action.name] = threading.Semaphore(MAX_CONCURRENT_REQUESTS)

    def apply_commands(self, commands: Commands) -> None:
        """Start the requests in `commands`, without waiting for them."""
        for request in commands.requests:
            if request.id in self._recent_ids:
                continue
            self._recent_ids.append(request.id)
            if request.action not in self._handlers:
                error = f"The node does not support {request.action}: upgrade it"
                self._publish_reply(NodeReply(id=request.id, error=error))
            elif self._slots[request.action].acquire(blocking=False):
                threading.Thread(target=self._serve_request, args=(request,), daemon=True).start()
            else:
                error = f"The node is already running {MAX_CONCURRENT_REQUESTS} such requests. Try again"
                self._publish_reply(NodeReply(id=request.id, error=error))

    def _serve_request(self, request: NodeRequest) -> None:
        try:
            result = self._handlers[request.action](request)
            reply = NodeReply(id=request.id, result=result.model_dump(mode="json"))
        except UserError as error:
            reply = NodeReply(id=request.id, error=str(error))
        except Exception:
            log.exception("The request %s failed", request.action)
            reply = NodeReply(id=request.id, error="The request failed on the node: see its log")
        self._slots[request.action].release()
        self._publish_reply(reply)
