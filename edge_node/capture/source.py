"""Video sources: files, URLs and camera devices."""

import errno
import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes, urlsplit

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer

from edge_node.capture.limits import VIDEO_DECODER_OPTIONS
from edge_node.capture.tls import RELAY_HOST, TlsEndpoint, get_default_ca_path, validate_ca_file
from shared.errors import UserError
from shared.sources import URL_PATTERN, is_permitted_source, split_login

URL_SCHEMES = ("rtsp", "rtsps", "http", "https")
DEFAULT_TLS_PORTS = {"rtsps": 322, "https": 443}
DEFAULT_SOURCE_TIMEOUT_SECONDS = 3.0  # short, so that a stalled camera is reconnected quickly
NETWORK_OPTIONS = {"analyzeduration": "500000"}  # microseconds; FFmpeg's default is 5 s
RTSP_OPTIONS = {
    "rtsp_flags": "prefer_tcp",
    "allowed_media_types": "video",
    "buffer_size": "4000000",  # bytes; a key frame over UDP overflows the default socket buffer
}

# FFmpeg applies these to everything that a source refers to: redirects, playlists and their segments.
RESTRICTED_RTSP_OPTIONS = {"protocol_whitelist": "tcp,tls,udp,rtp"}
RESTRICTED_HTTP_OPTIONS = {
    "protocol_whitelist": "http,https,tcp,tls,httpproxy",
    "format_whitelist": "mpjpeg,mjpeg,jpeg_pipe,png_pipe,image2,hls,mpegts,mov,matroska,flv,live_flv,"
    "h264,hevc,asf,avi,aac",
}

_SECRETS_PATTERN = re.compile(
    r"(?<=:).*(?=@)|(?<=\?).*=.*|(?:(?<=password=)|(?<=pwd=)).*", re.DOTALL | re.IGNORECASE
)


@dataclass(frozen=True, repr=False)
class VideoSource:
    """A source's address and options. Only FFmpeg receives the password in `address`."""

    address: str
    transport: str | None = None  # RTSP only: "tcp" or "udp"
    timeout: float = DEFAULT_SOURCE_TIMEOUT_SECONDS
    size: str | None = None  # `size`, `fps` and `input_format` select a device's capture mode.
    fps: float | None = None
    input_format: str | None = None
    hardware_decoder: str | None = None
    tls_ca: Path | None = None  # a PEM file that replaces the system's CAs
    tls_fingerprint: str | None = None  # the certificate's SHA-256, which replaces verification by a CA
    is_restricted: bool = False  # True for a source from the workstation: only a camera URL or a device

    def __repr__(self) -> str:
        """Return the address without credentials. A URL's path and query can contain them, so are omitted."""
        if url := URL_PATTERN.fullmatch(self.address):
            return f"{url['scheme']}://{self.name}"
        return _SECRETS_PATTERN.sub("***", self.address)  # A mistyped URL is parsed as a file path.

    @property
    def name(self) -> str:
        """The file's name, or the camera's host."""
        url = URL_PATTERN.fullmatch(self.address)
        if url is None:
            return Path(self.address).name
        # With an "@" after a "/" or a "?", the parsed host may be part of a password.
        return "camera" if re.search(r"://.*[/?].*@", self.address) else url["host"]

    @property
    def is_live(self) -> bool:
        return self._is_device or URL_PATTERN.fullmatch(self.address) is not None

    @property
    def is_http(self) -> bool:
        return self._scheme in ("http", "https")

    @property
    def _scheme(self) -> str | None:
        url = URL_PATTERN.fullmatch(self.address)
        return url["scheme"].lower() if url else None

    @property
    def _is_device(self) -> bool:
        return self.address.startswith(("/dev/video", "/dev/v4l/"))

    @property
    def _device_options(self) -> dict[str, str]:
        mode = {"video_size": self.size, "framerate": self.fps, "input_format": self.input_format}
        return {option: str(value) for option, value in mode.items() if value}

    @property
    def _is_rtsp(self) -> bool:
        return self._scheme in ("rtsp", "rtsps")

    @property
    def _network_options(self) -> dict[str, str]:
        if not self._is_rtsp:
            return NETWORK_OPTIONS | (RESTRICTED_HTTP_OPTIONS if self.is_restricted else {})
        options = NETWORK_OPTIONS | RTSP_OPTIONS | (RESTRICTED_RTSP_OPTIONS if self.is_restricted else {})
        return options | ({"rtsp_transport": self.transport} if self.transport else {})

    def compute_digest(self) -> str:
        """Return a hash that identifies the source, whatever its URL's login and the working directory."""
        url = URL_PATTERN.fullmatch(self.address)
        location = f"{url['host'].lower()}{url['path']}" if url else Path(self.address).absolute()
        return hashlib.sha256(os.fsencode(location)).hexdigest()[:16]

    def validate_options(self) -> None:
        """Raise `UserError` for an invalid address or option. An offline camera is not an error."""
        if self.is_restricted and not is_permitted_source(split_login(self.address)[0]):
            raise UserError(
                f"The node refuses the source {self}: the workstation may set only an"
                f" {', '.join(URL_SCHEMES)} URL, or a video device"
            )
        if url := URL_PATTERN.fullmatch(self.address):
            if url["scheme"].lower() not in URL_SCHEMES or not url["host"]:
                raise UserError(f"{self} is not a camera URL: expected {', '.join(URL_SCHEMES)} and a host")
        elif Path(self.address).is_dir():
            raise UserError(f"{self} is a directory, not a video")
        elif not self._is_device and not Path(self.address).exists():
            raise UserError(f"{self} does not exist")
        if self._device_options and not self._is_device:
            raise UserError(f"{self} is no device, so size, fps and input_format do not apply")
        if self.transport and not self._is_rtsp:
            raise UserError(f"{self} is not an RTSP URL, so transport does not apply")
        if self.hardware_decoder and self.hardware_decoder not in (decoders := list_hardware_decoders()):
            raise UserError(
                f"There is no hardware decoder {self.hardware_decoder!r} in this build of PyAV:"
                f" it supports {', '.join(decoders) or 'none'}"
            )
        if (self.tls_ca or self.tls_fingerprint) and self._scheme not in DEFAULT_TLS_PORTS:
            raise UserError(
                f"{self} is not an https or rtsps URL, so tls_ca and tls_fingerprint do not apply"
            )
        if self.tls_ca and self.tls_fingerprint:
            raise UserError(f"{self} has both tls_ca and tls_fingerprint: set only one")
        if self.tls_ca:
            validate_ca_file(self.tls_ca)

    @contextmanager
    def open_container(
        self, decoder_options: Mapping[str, str] = VIDEO_DECODER_OPTIONS
    ) -> Iterator[InputContainer]:
        """Validate the options and yield the open source. FFmpeg's errors can contain the password.

        `decoder_options` apply to the decoders with which FFmpeg probes the streams.
        """
        self.validate_options()
        # A codec that the hardware does not support falls back to software decoding.
        hardware_acceleration = HWAccel(self.hardware_decoder) if self.hardware_decoder else None
        url = URL_PATTERN.fullmatch(self.address)
        # A Path, because in a string FFmpeg parses "12:30.mp4" as a protocol.
        local_target = nullcontext((Path(self.address), self._device_options))
        with (
            self._prepare_connection(url) if url else local_target as (target, container_options),
            av.open(
                target,
                "r",
                format="v4l2" if self._is_device else None,
                options=decoder_options,
                container_options=container_options,
                timeout=self.timeout if url else None,
                hwaccel=hardware_acceleration,
            ) as container,
        ):
            yield container

    @contextmanager
    def _prepare_connection(self, url: re.Match[str]) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield the URL and the options for FFmpeg, which verify the certificate of a TLS source."""
        scheme, host, path, options = url["scheme"].lower(), url["host"], url["path"], self._network_options
        login = quote(unquote_to_bytes(os.fsencode(url["login"])), safe=":") + "@" if url["login"] else ""
        if scheme not in DEFAULT_TLS_PORTS:
            yield f"{scheme}://{login}{host}{path}", options
            return
        try:
            address = urlsplit(f"//{host}")
            port = address.port or DEFAULT_TLS_PORTS[scheme]
            hostname = (address.hostname or "").encode("idna").decode()
        except ValueError:
            raise UserError(f"{self} has an invalid host or port") from None
        endpoint = TlsEndpoint(str(self), hostname, port, self.timeout)
        if self.tls_fingerprint:
            # Media over UDP would bypass the relay.
            relay_options = {"rtsp_transport": "tcp"} if self._is_rtsp else {"headers": f"Host: {host}\r\n"}
            with endpoint.open_relay(self.tls_fingerprint) as relay_port:
                relay_url = f"{scheme.removesuffix('s')}://{login}{RELAY_HOST}:{relay_port}{path}"
                yield relay_url, options | relay_options
            return
        ca_path = self.tls_ca or get_default_ca_path()
        try:
            yield f"{scheme}://{login}{host}{path}", options | {"tls_verify": "1", "ca_file": str(ca_path)}
        except OSError as error:
            if error.errno == errno.EIO:  # FFmpeg's code for every TLS failure
                endpoint.connect_verified(ca_path).close()
            raise


def list_hardware_decoders() -> list[str]:
    """Return the device types that accelerate FFmpeg's H.264 decoder.

    PyAV also lists qsv, amf and drm, but ignores them: they need separate decoders.
    """
    return sorted({config.device_type.name for config in av.Codec("h264", "r").hardware_configs})
