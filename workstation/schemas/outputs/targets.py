"""Target schemas, one per output kind. Validation errors omit the input, which contains secrets."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit
from uuid import UUID

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, model_validator

from shared.messages import Name
from shared.mqtt import Host, is_loopback
from workstation.schemas.base import StrictRequest
from workstation.schemas.outputs.templates import (
    ALARM_PLACEHOLDERS,
    ContentType,
    list_placeholders,
    validate_body_escaping,
    validate_placeholders,
    validate_url_template,
)


def _validate_url_host(url: str) -> str:
    try:
        parts = urlsplit(url)
        if (parts.hostname or "").encode("idna") and parts.port != 0:
            return url
    except ValueError:
        pass
    raise ValueError("the URL has an invalid host or port")


def _normalize_uuid(text: str) -> str:
    try:
        return str(UUID(text))
    except ValueError:
        raise ValueError("expected a UUID of 32 hexadecimal digits") from None


_URL_CHARACTER_PATTERN = r"[^\x00-\x20\x7f]"
_TOPIC_LEVEL_PATTERN = r"[A-Za-z0-9_-]+"
HttpUrlString = Annotated[
    str,
    Field(max_length=2000, pattern=rf"^https?://{_URL_CHARACTER_PATTERN}+$"),
    AfterValidator(_validate_url_host),
]
Port = Annotated[int, Field(ge=1, le=65535)]
TargetPassword = Annotated[str, Field(min_length=1, max_length=500, pattern=r"^[^\x00]*$")]
TopicPrefix = Annotated[
    str, Field(max_length=100, pattern=rf"^{_TOPIC_LEVEL_PATTERN}(/{_TOPIC_LEVEL_PATTERN})*$")
]
EncodedCertificateFile = Annotated[str, Field(min_length=1, max_length=30_000, pattern=r"^[^\x00]*$")]
EmailAddress = Annotated[
    str, Field(max_length=254, pattern=r"^[A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]+@[A-Za-z0-9.-]+$")
]
UrlTemplate = Annotated[HttpUrlString, AfterValidator(validate_url_template)]
BodyTemplate = Annotated[
    str, Field(max_length=4000, pattern=r"^[^\x00]*$"), AfterValidator(validate_placeholders)
]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,100}$")]
HeaderValue = Annotated[str, Field(max_length=4000, pattern=r"^[ -~]+$")]

RELAY_KINDS = ("modbus", "http_relay")  # They follow the alarms' state, and have no queue of changes.


class _BaseTarget(StrictRequest):
    model_config = ConfigDict(hide_input_in_errors=True)


class TlsOptions(_BaseTarget):
    """TLS certificate files, each as PEM text or as a base64-encoded PEM or PKCS #12 file. Stored as PEM."""

    ca: EncodedCertificateFile | None = Field(
        default=None, description="A CA certificate to trust instead of the system's CAs"
    )
    certificate: EncodedCertificateFile | None = Field(
        default=None, description="A client certificate with its key"
    )
    certificate_password: TargetPassword | None = Field(
        default=None, description="Decrypts `ca` and `certificate`"
    )


class HttpTarget(TlsOptions):
    url: HttpUrlString

    @property
    def is_encrypted(self) -> bool:
        return self.url.startswith("https:")

    @property
    def redacted_address(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/…"


class WebhookTarget(HttpTarget):
    """An HTTP endpoint that receives signed JSON notifications."""

    kind: Literal["webhook"]
    dashboard_url: HttpUrlString | None = Field(
        default=None, description="The base URL of `data.url`. Default: the workstation's own URL"
    )


class PingTarget(HttpTarget):
    """A monitoring URL that is requested every `every_seconds` while the site is healthy."""

    kind: Literal["ping"]
    every_seconds: int = Field(default=60, ge=5, le=3600)


class _HttpTemplateTarget(HttpTarget):
    url: UrlTemplate = Field(description="May have placeholders such as `{{title}}`, as may the body")
    method: Literal["GET", "POST", "PUT", "PATCH"] = "POST"
    body: BodyTemplate | None = None
    content_type: ContentType = Field(default="application/json", description="Selects the body's escaping")
    headers: dict[HeaderName, HeaderValue] = Field(default={}, max_length=10)
    username: Name | None = None
    password: TargetPassword | None = None
    authentication: Literal["basic", "digest"] = Field(default="basic", description="Used with `username`")
    dashboard_url: HttpUrlString | None = Field(default=None, description="The base URL of `{{url}}`")

    @model_validator(mode="after")
    def _validate_request(self) -> Self:
        if {"content-length", "content-type", "transfer-encoding"} & set(map(str.lower, self.headers)):
            raise ValueError("the headers cannot set the body's type, length or encoding")
        self._validate_body(self.body)
        return self

    def _validate_body(self, body: str | None) -> None:
        if body and self.method == "GET":
            raise ValueError("a GET request cannot have a body")
        if body:
            validate_body_escaping(body, self.content_type)


class HttpRequestTarget(_HttpTemplateTarget):
    """An HTTP API, such as a video management system's, that receives a templated request for each change."""

    kind: Literal["http"]
    camera_ids: dict[Name, Name] = Field(
        default={}, max_length=500, description="The value of `{{camera}}` by camera name. Default: the name"
    )


class HttpRelayTarget(_HttpTemplateTarget):
    """A relay that `url` and `body` switch on, and that `off_url` and `off_body` switch off."""

    kind: Literal["http_relay"]
    off_url: UrlTemplate | None = Field(default=None, description="Default: `url`")
    off_body: BodyTemplate | None = None

    @model_validator(mode="after")
    def _validate_off_request(self) -> Self:
        requests = {(self.url, self.body or None), (self.off_url or self.url, self.off_body or None)}
        if len(requests) == 1 or not (self.off_url or self.off_body):
            raise ValueError("the request for off needs its own URL or body")
        if set(list_placeholders(f"{self.off_url or self.url} {self.off_body}")) & set(ALARM_PLACEHOLDERS):
            raise ValueError(
                f"the request for off has no alarm, so it cannot use {', '.join(ALARM_PLACEHOLDERS)}"
            )
        self._validate_body(self.off_body)
        return self


class ModbusTarget(_BaseTarget):
    """A coil of a Modbus TCP device that switches a siren or a lamp."""

    kind: Literal["modbus"]
    host: Host
    port: Port = 502
    unit: int = Field(default=1, ge=0, le=255, description="The unit identifier")
    coil: int = Field(default=0, ge=0, le=65535, description="The protocol address: 0 for the first coil")
    inverted: bool = Field(default=False, description="The coil is 0 during an alarm and 1 otherwise")

    @property
    def redacted_address(self) -> str:
        return f"{self.host}:{self.port}, unit {self.unit}, coil {self.coil}"


class EmailTarget(TlsOptions):
    """An SMTP server, and the addresses that receive a message for each change."""

    kind: Literal["email"]
    host: Host
    port: Port = 587
    security: Literal["starttls", "tls", "none"] = "starttls"
    username: Name | None = None
    password: TargetPassword | None = None
    sender: EmailAddress
    recipients: list[EmailAddress] = Field(min_length=1, max_length=20)
    snapshot: bool = Field(default=True, description="Attach the snapshot")
    dashboard_url: HttpUrlString | None = Field(default=None, description="The base URL of links in messages")

    @model_validator(mode="after")
    def _require_encrypted_login(self) -> Self:
        if self.username and not (self.is_encrypted or is_loopback(self.host)):
            raise ValueError("a login needs STARTTLS or TLS")
        return self

    @property
    def is_encrypted(self) -> bool:
        return self.security != "none"

    @property
    def redacted_address(self) -> str:
        return f"{self.host}:{self.port}, {self.security.upper() if self.is_encrypted else 'not encrypted'}"


class AppriseTarget(_BaseTarget):
    """An email, chat or push service that Apprise supports."""

    kind: Literal["message"]
    url: str = Field(
        max_length=2000, pattern=r"^[A-Za-z0-9]{1,32}://[^\x00-\x1f\x7f]*$", description="An Apprise URL"
    )
    snapshot: bool = Field(default=True, description="Attach the snapshot if the service supports it")
    dashboard_url: HttpUrlString | None = Field(default=None, description="The base URL of links in messages")

    @property
    def redacted_address(self) -> str:
        return f"{self.url.partition(':')[0]}://…"  # For many services the host is a token too.


class TcpTarget(TlsOptions):
    host: Host
    port: Port
    tls: bool = True

    @property
    def is_encrypted(self) -> bool:
        return self.tls

    @property
    def redacted_address(self) -> str:
        return f"{self.host}:{self.port}, {'TLS' if self.tls else 'not encrypted'}"


class MqttTarget(TcpTarget):
    """An MQTT broker that receives alarm changes and the site's retained state."""

    kind: Literal["mqtt"]
    username: Name | None = None
    password: TargetPassword | None = None
    prefix: TopicPrefix = "skypicket"
    discovery_prefix: TopicPrefix | None = Field(
        default="homeassistant", description="Null disables Home Assistant discovery"
    )


class TakTarget(TcpTarget):
    """A TAK server that receives Cursor-on-Target events."""

    kind: Literal["tak"]
    server_name: Host | None = Field(
        default=None, description="The name in the server's certificate, if it differs from `host`"
    )


class SapientTarget(TcpTarget):
    """A SAPIENT (BSI Flex 335 v2.0) fusion node or middleware, with which the site registers as a sensor."""

    kind: Literal["sapient"]
    server_name: Host | None = Field(
        default=None, description="The name in the server's certificate, if it differs from `host`"
    )
    node_id: Annotated[str, AfterValidator(_normalize_uuid)] | None = Field(
        default=None, description="The node's UUID. Default: one that is constant for this output"
    )


OutputTarget = Annotated[
    WebhookTarget
    | AppriseTarget
    | MqttTarget
    | TakTarget
    | SapientTarget
    | PingTarget
    | EmailTarget
    | HttpRequestTarget
    | HttpRelayTarget
    | ModbusTarget,
    Field(discriminator="kind"),
]
parse_output_target = TypeAdapter[OutputTarget](
    OutputTarget, config=ConfigDict(hide_input_in_errors=True)
).validate_python
