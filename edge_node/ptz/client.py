"""The connection to an ONVIF device, and its media profiles.

Importing the ONVIF library configures the root logger if it has no handler, so import this module late.
"""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any
from urllib.parse import SplitResult, urlsplit

import aiohttp
from onvif import ONVIFCamera
from zeep.exceptions import Fault, TransportError

from edge_node.capture.errors import CameraLoginError
from edge_node.capture.tls import RELAY_HOST, TlsEndpoint
from shared.errors import UserError
from shared.requests import MAX_MEDIA_PROFILES, MediaProfile, OnvifLogin
from shared.sources import redact_source

PROFILES_TIMEOUT_SECONDS = 15.0
TLS_TIMEOUT_SECONDS = 4.0
_DEFAULT_PORTS = {"http": 80, "https": 443}
_STREAM_SETUP = {"Stream": "RTP-Unicast", "Transport": {"Protocol": "RTSP"}}


@asynccontextmanager
async def connect_to_device(
    login: OnvifLogin, *, timeout_seconds: float | None
) -> AsyncIterator[ONVIFCamera]:
    """Yield the client of the device, for at most `timeout_seconds` unless that is None.

    Every failure, in the block too, is raised as a `UserError` without the password: `CameraLoginError` if
    the login is rejected. An `https` device is verified by `login.tls_fingerprint`, or else the system's CAs.
    """
    url = _parse_address(login.onvif_address)
    subject = f"The ONVIF device {url.netloc}"
    try:
        port = url.port or _DEFAULT_PORTS[url.scheme]
    except ValueError:
        raise UserError(f"{subject} has an invalid port") from None
    try:
        async with AsyncExitStack() as stack:
            host = url.netloc.removesuffix(f":{url.port}")
            if url.scheme == "https":
                endpoint = TlsEndpoint(subject, url.hostname or "", port, TLS_TIMEOUT_SECONDS)
                host, port = RELAY_HOST, stack.enter_context(endpoint.open_relay(login.tls_fingerprint))
            camera = ONVIFCamera(
                f"http://{host}",
                port,
                login.username or "",
                login.password or "",
                no_cache=True,
                adjust_time=True,  # A device rejects a login whose timestamp differs from its clock.
            )
            stack.push_async_callback(camera.close)
            async with asyncio.timeout(timeout_seconds):
                await camera.update_xaddrs()
                # The login goes only to this address, whatever addresses the device names, as behind NAT.
                camera.xaddrs = {
                    service: urlsplit(address)._replace(scheme="http", netloc=f"{host}:{port}").geturl()
                    for service, address in camera.xaddrs.items()
                }
                yield camera
    except UserError:
        raise
    except Exception as error:  # The library's errors share no base class.
        raise _convert_error(subject, error) from None


async def list_media_profiles(login: OnvifLogin) -> list[MediaProfile]:
    """Return the device's video profiles, highest resolution first. Raises `UserError`."""
    async with connect_to_device(login, timeout_seconds=PROFILES_TIMEOUT_SECONDS) as camera:
        media = await camera.create_media_service()
        profiles = []
        for profile in (await media.GetProfiles())[:MAX_MEDIA_PROFILES]:
            if profile.VideoSourceConfiguration or profile.VideoEncoderConfiguration:
                stream = await media.GetStreamUri(
                    {"StreamSetup": _STREAM_SETUP, "ProfileToken": profile.token}
                )
                profiles.append(_describe_profile(profile, _replace_relay_host(stream.Uri, login)))
    return sorted(profiles, key=lambda profile: -(profile.width or 0) * (profile.height or 0))


def _parse_address(onvif_address: str) -> SplitResult:
    return urlsplit(onvif_address if "://" in onvif_address else f"http://{onvif_address}")


def _replace_relay_host(stream_url: str, login: OnvifLogin) -> str:
    """Return `stream_url` with the device's host in place of RELAY_HOST, which it may copy from a request."""
    url = _parse_address(login.onvif_address)
    host = url.netloc.removesuffix(f":{url.port}")
    return re.sub(rf"(?<=[/@]){re.escape(RELAY_HOST)}(?=[:/]|$)", host, stream_url.strip(), count=1)


def _describe_profile(profile: Any, stream_url: str) -> MediaProfile:
    encoder = profile.VideoEncoderConfiguration  # Some devices omit it for H.265.
    resolution, rate_control = (encoder.Resolution, encoder.RateControl) if encoder else (None, None)
    return MediaProfile(
        token=profile.token,
        name=profile.Name or profile.token,
        source=redact_source(stream_url),
        encoding=encoder.Encoding if encoder else None,
        width=resolution.Width or None if resolution else None,
        height=resolution.Height or None if resolution else None,
        fps=rate_control.FrameRateLimit if rate_control else None,
        has_ptz=profile.PTZConfiguration is not None,
    )


def _convert_error(subject: str, error: Exception) -> UserError:
    fault_text = (
        f"{error.message} {[str(code) for code in error.subcodes or ()]}" if isinstance(error, Fault) else ""
    )
    if "authori" in fault_text.lower() or (
        isinstance(error, TransportError) and error.status_code in (401, 403)
    ):
        return CameraLoginError(
            f"{subject} rejects the login: check the user name and password, and that ONVIF is enabled for"
            " that account with WS-UsernameToken authentication"
        )
    if isinstance(error, OSError | aiohttp.ClientConnectionError):
        return UserError(f"{subject} does not answer")
    if isinstance(error, Fault) and error.code:  # Without a code, the answer was not SOAP.
        return UserError(f"{subject} refuses the request: {error.message}")
    return UserError(f"{subject} sent an invalid answer ({type(error).__name__}): check its address and port")
