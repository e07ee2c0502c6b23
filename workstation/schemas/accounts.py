"""Request and response schemas of users, login sessions and API keys."""

from datetime import datetime
from typing import Annotated

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from workstation.db.models.accounts import LoginSession, hash_token
from workstation.schemas.authorization import API_SCOPES, MAX_ACCOUNT_NAME_LENGTH, Role
from workstation.schemas.base import StrictRequest

DEFAULT_REQUESTS_PER_MINUTE = 3000
MAX_REQUESTS_PER_MINUTE = 1_000_000

ScopeName = Annotated[str, Field(json_schema_extra={"enum": [*API_SCOPES]})]


class _AccountResponse(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: int
    name: str
    role: Role
    created_at: datetime


class UserResponse(_AccountResponse):
    is_external: bool = Field(default=False, description="Whether the user signs in with single sign-on")
    has_second_factor: bool = False
    disabled: bool = Field(default=False, validation_alias=AliasChoices("disabled", "is_disabled"))


class ApiKeyResponse(_AccountResponse):
    scopes: list[str] | None = Field(description="Null means all scopes except `accounts:*`")
    per_minute: int


class LoginSessionResponse(BaseModel):
    id: int
    person: str
    address: str | None
    browser: str | None
    created_at: datetime
    used_at: datetime = Field(description="Approximate time at which a page was last open")
    current: bool = Field(description="Whether this request was made with this session")

    @classmethod
    def from_row(cls, row: LoginSession, current_token: str) -> LoginSessionResponse:
        return cls(
            id=row.id,
            person=row.user.name,
            address=row.address,
            browser=row.browser,
            created_at=row.created_at,
            used_at=row.last_used_at,
            current=row.token_hash == hash_token(current_token),
        )


class UserUpdateRequest(StrictRequest):
    role: Role | None = None
    disabled: bool | None = Field(default=None, description="A disabled user cannot sign in")


class UserCreateRequest(StrictRequest):
    role: Role
    name: str = Field(min_length=1, max_length=MAX_ACCOUNT_NAME_LENGTH)


class ApiKeyCreateRequest(UserCreateRequest):
    scopes: Annotated[list[ScopeName], Field(min_length=1)] | None = Field(
        default=None, description="Default: all scopes except `accounts:*`"
    )
    per_minute: int = Field(default=DEFAULT_REQUESTS_PER_MINUTE, ge=1, le=MAX_REQUESTS_PER_MINUTE)
