"""Request and response schemas of single sign-on with OpenID Connect."""

from collections.abc import Collection
from datetime import datetime
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from shared.messages import Name
from shared.mqtt import is_loopback
from workstation.schemas.authorization import Role
from workstation.schemas.base import StrictRequest
from workstation.schemas.outputs.targets import EncodedCertificateFile, HttpUrlString

SINGLE_SIGN_ON_PATH = "/sign-in/sso"
CALLBACK_PATH = f"{SINGLE_SIGN_ON_PATH}/callback"
DISCOVERY_PATH = "/.well-known/openid-configuration"


def is_secure_url(url: str) -> bool:
    """Return True if `url` uses HTTPS or stays on this machine."""
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))


def _validate_base_url(url: str) -> str:
    if "@" in urlsplit(url).netloc or "?" in url or "#" in url:
        raise ValueError("the URL cannot have a login, a query or a fragment")
    return url


def _validate_issuer(url: str) -> str:
    if not is_secure_url(url):
        raise ValueError("the provider must use HTTPS")
    return url.removesuffix(DISCOVERY_PATH)


_BaseUrl = Annotated[HttpUrlString, AfterValidator(_validate_base_url)]
_Text = Annotated[str, Field(min_length=1, max_length=500, pattern=r"^[^\x00-\x1f]*$")]
_GroupNames = Annotated[list[_Text], Field(default=[], max_length=50)]


class SingleSignOnSettings(StrictRequest):
    """The provider, and the groups that grant each role. A user in none of the groups cannot sign in."""

    model_config = ConfigDict(hide_input_in_errors=True)

    name: Name = Field(description="Shown on the sign-in page")
    issuer: Annotated[_BaseUrl, AfterValidator(_validate_issuer)]
    client_id: _Text
    client_auth_method: Literal["client_secret_basic", "client_secret_post"] = "client_secret_basic"
    dashboard_url: _BaseUrl = Field(description="The workstation's URL in users' browsers")
    scopes: _Text = Field(default="profile email", description="Separated by spaces; `openid` is added")
    name_claim: _Text = Field(default="preferred_username", description="Falls back to `email`, then `sub`")
    groups_claim: _Text = Field(default="groups", description="A dot selects a nested claim")
    administrator_groups: _GroupNames
    operator_groups: _GroupNames
    integrator_groups: _GroupNames
    ca: EncodedCertificateFile | None = Field(
        default=None, description="A CA certificate, as PEM, to trust instead of the system's CAs"
    )

    @property
    def start_url(self) -> str:
        """The URL that starts a login. It has the callback's host, to which it binds a cookie."""
        return self.dashboard_url.rstrip("/") + SINGLE_SIGN_ON_PATH

    @property
    def callback_url(self) -> str:
        return self.dashboard_url.rstrip("/") + CALLBACK_PATH

    def select_role(self, groups: Collection[str]) -> Role | None:
        """Return the highest role that any of `groups` grants, or None."""
        for role, role_groups in (
            (Role.ADMINISTRATOR, self.administrator_groups),
            (Role.OPERATOR, self.operator_groups),
            (Role.INTEGRATOR, self.integrator_groups),
        ):
            if not set(role_groups).isdisjoint(groups):
                return role
        return None


class SingleSignOnRequest(SingleSignOnSettings):
    client_secret: _Text | None = Field(
        default=None,
        repr=False,
        description="Write-only. Null keeps the stored one if `issuer`, `client_id` and `ca` are unchanged",
    )


class SingleSignOnResponse(BaseModel):
    settings: SingleSignOnSettings
    redirect_uri: str = Field(description="Register it with the provider")
    problem: str | None = Field(description="Why the last check failed, if it did")
    failing_since: datetime | None = Field(description="Null if only a test has failed")
    checked_at: datetime | None
