"""Request and response schemas of the TOTP second factor."""

from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from workstation.schemas.base import StrictRequest


class SecondFactorEnrollmentResponse(BaseModel):
    """A new TOTP secret in three forms. It cannot be retrieved again."""

    key: str = Field(repr=False, description="Base32, for typing into an authenticator app")
    uri: str = Field(repr=False, description="An `otpauth` URI")
    qr_code: str = Field(repr=False, description="The URI as an SVG image")


class PasswordRequest(StrictRequest):
    password: Annotated[str, StringConstraints(strip_whitespace=False, max_length=1000)] = Field(repr=False)


class SecondFactorConfirmationRequest(PasswordRequest):
    code: str = Field(max_length=20, description="The app's current code")
