"""Commands that administer a site: `keys`, `users` and `nodes`."""

from pathlib import Path
from typing import Annotated

import typer

from skypicket.commands.options import DataDirOption, RoleOption

STANDARD_STREAM_PATH = Path("-")

keys_app = typer.Typer(help="Manage keys for the REST API.", no_args_is_help=True)
users_app = typer.Typer(help="Manage the dashboard's users.", no_args_is_help=True)
nodes_app = typer.Typer(help="Issue and revoke the credentials of edge nodes.", no_args_is_help=True)

ScopesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--scope",
        metavar="SCOPE",
        help="A scope, such as alarms:read. Repeatable.",
        show_default="all except the account scopes",
    ),
]
RateLimitOption = Annotated[
    int | None, typer.Option(metavar="N", help="Rate limit, in requests per minute.", show_default="3000")
]


@keys_app.command("create")
def create_key_command(
    name: str,
    role: RoleOption,
    scopes: ScopesOption = None,
    per_minute: RateLimitOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Create an API key and print it. It cannot be shown again."""
    from workstation.server.accounts import create_key
    from workstation.settings import open_site_settings

    with open_site_settings(data_dir) as settings:
        print(create_key(settings, name=name, role=role, scopes=scopes or None, per_minute=per_minute))


@keys_app.command("list")
def list_keys_command(data_dir: DataDirOption = None) -> None:
    """Print each key's name, role, rate limit per minute and scopes."""
    from workstation.server.accounts import list_keys
    from workstation.settings import open_site_settings

    with open_site_settings(data_dir) as settings:
        keys = list_keys(settings)
    for key in keys:
        print(
            key.name, key.role.value, key.per_minute, " ".join(key.scopes or ["all but accounts"]), sep="\t"
        )


@keys_app.command("revoke")
def revoke_key_command(name: str, data_dir: DataDirOption = None) -> None:
    """Revoke an API key."""
    from workstation.server.accounts import revoke_key
    from workstation.settings import load_existing_site_settings

    revoke_key(load_existing_site_settings(data_dir), name=name)


@users_app.command("add")
def add_user_command(name: str, role: RoleOption, data_dir: DataDirOption = None) -> None:
    """Add a user, and print their password."""
    from workstation.server.accounts import add_user
    from workstation.settings import open_site_settings

    with open_site_settings(data_dir) as settings:
        print(add_user(settings, name=name, role=role).password)


@users_app.command("reset")
def reset_password_command(name: str, data_dir: DataDirOption = None) -> None:
    """Generate a new password for a user, and print it."""
    from workstation.server.accounts import reset_password
    from workstation.settings import load_existing_site_settings

    print(reset_password(load_existing_site_settings(data_dir), name=name).password)


@users_app.command("disable")
def disable_user_command(name: str, data_dir: DataDirOption = None) -> None:
    """End a user's sessions, and prevent them from signing in."""
    from workstation.server.accounts import disable_user
    from workstation.settings import load_existing_site_settings

    disable_user(load_existing_site_settings(data_dir), name=name)


@users_app.command("enable")
def enable_user_command(name: str, data_dir: DataDirOption = None) -> None:
    """Let a disabled user sign in again."""
    from workstation.server.accounts import disable_user
    from workstation.settings import load_existing_site_settings

    disable_user(load_existing_site_settings(data_dir), name=name, is_disabled=False)


@users_app.command("sign-out")
def sign_out_user_command(name: str, data_dir: DataDirOption = None) -> None:
    """Revoke all of a user's login sessions."""
    from workstation.server.accounts import revoke_user_sessions
    from workstation.settings import load_existing_site_settings

    revoke_user_sessions(load_existing_site_settings(data_dir), name=name)


@nodes_app.command("add")
def add_node_command(
    name: str,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The file to write, or - to print it.", show_default="NAME.toml"),
    ] = None,
    data_dir: DataDirOption = None,
) -> None:
    """Write a node's configuration file: the site's address and certificate, and new credentials."""
    from workstation.server.nodes import provision_node, provision_node_to_file
    from workstation.settings import open_site_settings

    config = config or Path(f"{name}.toml")
    with open_site_settings(data_dir) as settings:
        if config == STANDARD_STREAM_PATH:
            print(provision_node(settings, name), end="")
            return
        provision_node_to_file(settings, name, config)
    print(f"Copy {config} to the node, add its cameras to it, and run: skypicket edge --config {config}")


@nodes_app.command("revoke")
def revoke_node_command(name: str, data_dir: DataDirOption = None) -> None:
    """Revoke a node's credentials and disconnect it immediately."""
    from workstation.server.nodes import deprovision_node
    from workstation.settings import load_settings

    deprovision_node(load_settings(data_dir=data_dir), name)
