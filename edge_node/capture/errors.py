"""Conversion of FFmpeg's errors, which contain a source's password, to messages with a cause and a remedy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av

from edge_node.capture.source import VideoSource
from shared.errors import UserError

MP4_FIRST_BOX_TYPES = (b"ftyp", b"mdat", b"wide", b"free")


class CameraLoginError(UserError):
    """A camera rejected the credentials. Repeating the attempt can lock its account."""


@contextmanager
def convert_errors(source: VideoSource) -> Iterator[None]:
    """Re-raise an error of FFmpeg or of the operating system as a `UserError` that names `source`."""
    try:
        yield
    except av.ExitError, TimeoutError:
        raise UserError(f"{source} does not answer") from None
    except (av.HTTPUnauthorizedError, av.HTTPForbiddenError) as error:
        status = "401 Unauthorized" if isinstance(error, av.HTTPUnauthorizedError) else "403 Forbidden"
        raise CameraLoginError(
            f"{source} rejects the login ({status}): check the user name and password, that the account is"
            " not locked, and that the camera uses basic, MD5 or SHA-256 authentication"
        ) from None
    except (av.FFmpegError, OSError) as error:
        if isinstance(error, av.InvalidDataError | av.EOFError) and _is_mp4_file(source):
            raise UserError(
                f"{source} has a missing or damaged index (the moov atom), as when a recording or copy is"
                " interrupted: export or copy it again, or repair it with a tool such as untrunc"
            ) from None
        read_method = (
            f"with the {source.hardware_decoder} decoder" if source.hardware_decoder else "as a video"
        )
        raise UserError(f"{source} cannot be read {read_method}: {error.strerror}") from None


def _is_mp4_file(source: VideoSource) -> bool:
    if source.is_live:
        return False
    with Path(source.address).open("rb") as file:
        return file.read(8)[4:] in MP4_FIRST_BOX_TYPES
