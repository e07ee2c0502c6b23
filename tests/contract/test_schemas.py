"""Snapshots of the REST API, the MQTT protocol, the configuration, the database and the command line."""

from contextlib import closing

import typer
from sqlalchemy import create_engine, inspect

from edge_node.config import NodeConfig
from shared.commands import Commands
from shared.media import ClipChunk, Preview
from shared.messages import Event, Heartbeat, Receipt
from shared.models import ModelChunkRequest
from shared.requests import NodeReply
from shared.topics import (
    get_clips_topic,
    get_commands_topic,
    get_downloads_topic,
    get_events_topic,
    get_heartbeats_topic,
    get_previews_topic,
    get_publish_topics,
    get_receipts_topic,
    get_replies_topic,
    get_subscribe_topics,
    get_video_topic,
)
from shared.video import VideoBatch
from skypicket.cli import app
from tests.support.snapshots import assert_matches_snapshot, get_anonymous_schema, strip_prose
from workstation.db.database import open_database
from workstation.db.metadata import metadata
from workstation.settings import Settings


def describe_tables(engine):
    """Return the columns, keys and indexes of each table in `engine`, as sorted lines of text."""
    inspector = inspect(engine)
    return {
        table: sorted(
            [
                *(
                    f"column {column['name']} {column['type']}{'' if column['nullable'] else ' NOT NULL'}"
                    for column in inspector.get_columns(table)
                ),
                f"primary key {inspector.get_pk_constraint(table)['constrained_columns']}",
                *(
                    f"foreign key {key['constrained_columns']} {key['referred_table']} {key['options']}"
                    for key in inspector.get_foreign_keys(table)
                ),
                *(
                    f"unique {constraint['column_names']}"
                    for constraint in inspector.get_unique_constraints(table)
                ),
                *(
                    f"{'unique ' if index['unique'] else ''}index {index['name']} {index['column_names']}"
                    for index in inspector.get_indexes(table)
                ),
            ]
        )
        for table in inspector.get_table_names()
        if table != "alembic_version"
    }


def describe_parameter(parameter):
    """Return the type, limits and default of `parameter`, without its Python name or help text."""
    descriptor = parameter.type_descriptor
    description = {
        "type": list(map(str, descriptor.choices)) if descriptor.is_choice else str(descriptor.annotation),
        "minimum": parameter.min,
        "maximum": parameter.max,
        "default": None if parameter.default is None else str(parameter.default),
        "required": parameter.required,
        "multiple": parameter.multiple,
        "nargs": parameter.nargs,
        "envvar": parameter.envvar,
    }
    return {key: value for key, value in description.items() if value is not None and value is not False}


def describe_command(command):
    """Return the arguments in order, the options by spelling and the subcommands of `command`."""
    options = [parameter for parameter in command.params if parameter.param_type_name == "option"]
    return {
        "arguments": [
            describe_parameter(parameter) for parameter in command.params if parameter not in options
        ],
        "options": {
            " ".join(option.opts + option.secondary_opts): describe_parameter(option) for option in options
        },
        "commands": {
            name: describe_command(subcommand)
            for name, subcommand in getattr(command, "commands", {}).items()
        },
    }


def test_openapi_document_matches_snapshot(upgraded_site):
    assert_matches_snapshot("openapi", strip_prose(upgraded_site.app.openapi()))


def test_mqtt_topics_and_message_schemas_match_snapshot():
    message_types = {
        get_events_topic("NODE"): Event,
        get_heartbeats_topic("NODE"): Heartbeat,
        get_previews_topic("NODE"): Preview,
        get_video_topic("NODE"): VideoBatch,
        get_clips_topic("NODE"): ClipChunk,
        get_replies_topic("NODE"): NodeReply,
        get_downloads_topic("NODE"): ModelChunkRequest,
        get_receipts_topic("NODE"): Receipt,
        get_commands_topic("NODE"): Commands,
    }
    protocol = {
        "node_publishes": get_publish_topics("NODE"),
        "node_subscribes": get_subscribe_topics("NODE"),
        "messages": {topic: get_anonymous_schema(model) for topic, model in message_types.items()},
    }
    assert_matches_snapshot("mqtt", protocol)


def test_workstation_settings_match_snapshot():
    prefix, properties = Settings.model_config["env_prefix"], get_anonymous_schema(Settings)["properties"]
    assert_matches_snapshot("settings", {f"{prefix}{name}".upper(): properties[name] for name in properties})


def test_node_config_schema_matches_snapshot():
    assert_matches_snapshot("node_file", get_anonymous_schema(NodeConfig))


def test_migrated_database_schema_matches_snapshot(tmp_path):
    with closing(open_database(Settings(data_dir=tmp_path))) as database:
        assert_matches_snapshot("database", describe_tables(database.read_engine))


def test_orm_database_schema_matches_snapshot():
    engine = create_engine("sqlite://")
    metadata.create_all(engine)
    assert_matches_snapshot("database", describe_tables(engine))
    engine.dispose()


def test_commands_options_and_arguments_match_snapshot():
    assert_matches_snapshot("commands", describe_command(typer.main.get_command(app)))
