"""The workstation's settings, from command-line options and SKYPICKET_* environment variables."""

import ipaddress
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict
from sqlalchemy import URL

from shared.constants import DEFAULT_RECORDING_HOURS, DEFAULT_RECORDING_MEGABYTES
from shared.errors import UserError
from shared.files import set_private_umask
from shared.mqtt import BrokerConfig, Host, parse_ca_certificate

Port = Annotated[int, Field(ge=1, le=65535)]


def _split_list_setting(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _validate_hostname(hostname: str) -> str:
    try:
        if ":" in hostname or "%" in hostname:
            ipaddress.IPv6Address(hostname)
        hostname.encode("idna")
    except ValueError:
        raise ValueError(f"{hostname!r} is not a host's name or address alone, without a port") from None
    return hostname


def _validate_file_exists(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"{path} is not a file")
    return path


def _validate_ca_certificate_file(path: Path) -> Path:
    parse_ca_certificate(path.read_text(encoding="utf-8-sig", errors="replace"))
    return path


Hostname = Annotated[Host, AfterValidator(_validate_hostname)]
ExistingFile = Annotated[Path, AfterValidator(_validate_file_exists)]


class Settings(BaseSettings):
    """Workstation settings. Each field has an environment variable: `port` is SKYPICKET_PORT."""

    model_config = SettingsConfigDict(
        env_prefix="SKYPICKET_", env_ignore_empty=True, hide_input_in_errors=True
    )

    data_dir: Path = Path("skypicket-data")
    database_url: SecretStr | None = None  # Default: SQLite in `data_dir`.
    workers: int = Field(default=1, ge=1, le=64)

    # The rolling recording of the local node, which `skypicket run` and `skypicket demo` start.
    recording_megabytes: int = Field(default=DEFAULT_RECORDING_MEGABYTES, ge=100)
    recording_hours: float = Field(default=DEFAULT_RECORDING_HOURS, ge=0, le=100_000)

    # Listeners for browsers and nodes.
    host: Hostname = "127.0.0.1"
    port: Port = 8080
    # The certificate's host names. The first is written into node configuration files.
    names: Annotated[list[Hostname], NoDecode, BeforeValidator(_split_list_setting)] = []
    tls: bool | None = None  # HTTPS. Default: on if `host` is not loopback or `tls_certificate` is set.
    tls_certificate: ExistingFile | None = None  # Replaces the certificate issued by the site's CA.
    tls_key: ExistingFile | None = None
    trusted_proxies: Annotated[list[IPvAnyNetwork], NoDecode, BeforeValidator(_split_list_setting)] = []
    # Address of the embedded broker's TLS listener. Default: `host`, unless that is loopback.
    node_host: Hostname | None = None
    node_port: Port = 8883

    # The workstation's connection to the broker.
    mosquitto_dir: Path | None = None  # Receives the ACL, passwords and certificate for deploy/mosquitto/.
    broker_host: Hostname = "127.0.0.1"
    broker_port: Port = 1883
    broker_username: str | None = None
    broker_password: SecretStr | None = None
    broker_tls: bool | None = None
    broker_ca: Annotated[ExistingFile, AfterValidator(_validate_ca_certificate_file)] | None = None
    broker_group: str | None = Field(default=None, pattern=r"^[\w-]+$")  # Shared subscription name.

    @field_validator("tls_key")
    @classmethod
    def _require_tls_certificate(cls, key: Path | None, info: ValidationInfo) -> Path | None:
        if key and not info.data.get("tls_certificate"):
            raise ValueError("it needs SKYPICKET_TLS_CERTIFICATE too")
        return key

    @property
    def resolved_database_url(self) -> str | URL:
        """`database_url` if it is set, otherwise the URL of `sqlite_path`."""
        if self.database_url:
            return self.database_url.get_secret_value()
        return URL.create("sqlite", database=str(self.sqlite_path))

    @property
    def sqlite_path(self) -> Path:
        return self.data_dir.absolute() / "workstation.db"

    @property
    def evidence_dir(self) -> Path:
        return self.data_dir.absolute() / "evidence"

    @property
    def broker_config(self) -> BrokerConfig:
        return BrokerConfig(
            host=self.broker_host,
            port=self.broker_port,
            username=self.broker_username,
            password=self.broker_password,
            tls=self.broker_tls,
            ca=self.broker_ca.read_text(encoding="utf-8-sig", errors="replace") if self.broker_ca else None,
        )


def load_settings(**options: Any) -> Settings:
    """Build settings from the `options` that are not None, then the environment, then the defaults.

    Raises UserError that names the invalid option or variable. Also sets a private umask for the process.
    """
    set_private_umask()  # Every command that accesses a site calls this function first.
    try:
        return Settings(**{field_name: value for field_name, value in options.items() if value is not None})
    except ValidationError as error:
        first_error = error.errors()[0]
        field_name = str(first_error["loc"][0])
        option_name = (
            f"SKYPICKET_{field_name.upper()}"
            if options.get(field_name) is None
            else f"--{field_name.replace('_', '-')}"
        )
        cause = first_error["msg"].removeprefix("Value error, ")
        if first_error["type"] == "string_pattern_mismatch" and field_name != "broker_group":
            cause = "give a host's name or address alone, such as watch.example"
        raise UserError(f"Bad value for {option_name}: {cause}") from None


def load_existing_site_settings(data_dir: Path | None) -> Settings:
    """Load the settings of the site in `data_dir`. Raise UserError if it has no database."""
    settings = load_settings(data_dir=data_dir)
    if is_new_site(settings):
        raise UserError(
            f"There is no site in {settings.data_dir}. Specify its data directory with --data-dir"
        )
    return settings


@contextmanager
def open_site_settings(data_dir: Path | None) -> Iterator[Settings]:
    """Yield the settings for `data_dir`, and afterwards print a notice to stderr if the site was new.

    A key or credential created in the wrong data directory would not work on the intended site.
    """
    settings = load_settings(data_dir=data_dir)
    was_new = is_new_site(settings)
    yield settings
    if was_new:
        message = f"Created a new site in {settings.data_dir.absolute()}."
        print(message, "To use an existing site, pass --data-dir.", file=sys.stderr)


def is_new_site(settings: Settings) -> bool:
    return not (settings.database_url or settings.sqlite_path.exists())
