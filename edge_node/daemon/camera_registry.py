"""Matching of the configured cameras to those of earlier runs, so that settings follow the right camera."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from edge_node.daemon.camera import CameraTask
from edge_node.daemon.commands import CommandHandler, compute_default_uid
from edge_node.daemon.setup import make_unique_name
from edge_node.uplink.event_batcher import CameraIdentity
from shared.commands import CameraSettings, Zone
from shared.files import write_if_changed
from shared.messages import Id, generate_id
from shared.privacy import list_private_zones

log = logging.getLogger(__name__)

REGISTRY_FILENAME = "cameras"


@dataclass(frozen=True)
class CameraRecord:
    """A camera of an earlier run. `source_digest` is None if only its settings file identifies it."""

    uid: Id
    name: str
    source_digest: str | None = None


_RECORDS_ADAPTER = TypeAdapter(list[CameraRecord])


def register_cameras(
    tasks: Sequence[CameraTask], directory: Path, removed_zones: Sequence[Zone] = ()
) -> list[tuple[CameraTask, CommandHandler]]:
    """Return each of `tasks` with its final identity, and a handler with its settings from `directory`.

    A camera is recognised by its source, or else by its name. An unnamed one keeps its generated name. If a
    new or changed camera may show the private zones of another, it gets those zones and a privacy hold.
    `removed_zones` are the private zones of the cameras that were added and removed at the workstation.
    """
    identities = [task.identity for task in tasks]
    records = _load_records(directory, identities)
    masks = {
        record: list_private_zones(CommandHandler(record.name, directory, record.uid).runtime_config.zones)
        for record in records
    }
    matches = _match_records(identities, masks)
    orphans = [record for record in records if record not in matches.values()]
    used_names = {record.name for record in records} | {
        identity.name for identity in identities if not identity.source_name
    }
    cameras = []
    for index, task in enumerate(tasks):
        match = matches.get(index)
        identity = replace(task.identity, uid=match.uid if match else generate_id())
        if identity.source_name:
            name = match.name if match else make_unique_name(identity.source_name, used_names)
            used_names.add(name)
            identity = replace(
                identity, name=name, area=name if identity.area == identity.name else identity.area
            )
        handler = CommandHandler(identity.name, directory, identity.uid)
        if candidates := [
            record
            for record in records
            if masks[record] and _may_show_view(identity, match, record, is_orphan=record in orphans)
        ]:
            log.warning(
                "Camera %s may show the private zones of %s: its images are black until an administrator "
                "removes its privacy hold",
                identity.name,
                ", ".join(record.name for record in candidates),
            )
            private_zones = [zone for record in candidates for zone in masks[record]]
            handler.add_privacy_hold(private_zones, task.default_sensitivity)
        if removed_zones and not _has_known_source(identity, match):
            handler.add_privacy_hold(removed_zones, task.default_sensitivity)
        cameras.append((replace(task, identity=identity), handler))
    # Saved last, so that a restart before this point repeats the holds.
    current_records = [
        CameraRecord(handler.camera_uid, handler.camera_name, task.identity.source_digest)
        for task, handler in cameras
    ]
    try:
        write_if_changed(directory / REGISTRY_FILENAME, _RECORDS_ADAPTER.dump_json(current_records + orphans))
    except OSError as error:
        log.error("The camera identities cannot be saved: %s", error)
    return cameras


def list_registered_private_zones(directory: Path, source_digest: str | None) -> list[Zone]:
    """Return the private zones of each camera, past or present, that the node's file gave that source."""
    return [
        zone
        for record in _load_records(directory, [])
        if source_digest and record.source_digest == source_digest
        for zone in list_private_zones(
            CommandHandler(record.name, directory, record.uid).runtime_config.zones
        )
    ]


def load_registered_zones(directory: Path) -> dict[str, Sequence[Zone]]:
    """Return the saved zones of each camera, past or present, of the node's file, by its uid."""
    return {
        record.uid: CommandHandler(record.name, directory, record.uid).runtime_config.zones
        for record in _load_records(directory, [])
    }


def _load_records(directory: Path, identities: Sequence[CameraIdentity]) -> list[CameraRecord]:
    """Return the registry's records, and one for each other settings file, such as those of version 0.1.0."""
    records: dict[str, CameraRecord] = {}
    with suppress(OSError, ValueError):
        registry_json = (directory / REGISTRY_FILENAME).read_bytes()
        records = {record.uid: record for record in _RECORDS_ADAPTER.validate_json(registry_json)}
    names_by_uid = {compute_default_uid(identity.name): identity.name for identity in identities}
    for path in sorted(directory.glob("[0-9a-f]*.json")):
        if path.stem not in records and path.stem.isalnum():
            name = names_by_uid.get(path.stem, path.name)
            with suppress(OSError, ValueError):
                name = CameraSettings.decode(path.read_bytes()).camera
            records[path.stem] = CameraRecord(path.stem, name)
    return list(records.values())


def _match_records(
    identities: Sequence[CameraIdentity], masks: dict[CameraRecord, list[Zone]]
) -> dict[int, CameraRecord]:
    """Return the record of each recognised camera, by its index in `identities`."""
    configured_names = {identity.name for identity in identities if not identity.source_name}

    def has_same_name(identity: CameraIdentity, record: CameraRecord) -> bool:
        # A generated name is only a host or a file name, which does not identify a masked view.
        is_ambiguous = identity.source_name and record.source_digest and masks[record]
        return identity.name == record.name and not is_ambiguous

    def has_same_source(identity: CameraIdentity, record: CameraRecord) -> bool:
        is_name_taken = identity.source_name and record.name in configured_names
        return _is_same_source(identity, record) and not is_name_taken

    rules: list[Callable[[CameraIdentity, CameraRecord], bool]] = [
        lambda identity, record: identity.name == record.name and _is_same_source(identity, record),
        has_same_source,
        has_same_name,
    ]
    matches: dict[int, CameraRecord] = {}
    for is_match in rules:
        for index, identity in enumerate(identities):
            for record in masks:
                if index not in matches and is_match(identity, record) and record not in matches.values():
                    matches[index] = record
    return matches


def _is_same_source(identity: CameraIdentity, record: CameraRecord) -> bool:
    return identity.source_digest is not None and identity.source_digest == record.source_digest


def _has_known_source(identity: CameraIdentity, match: CameraRecord | None) -> bool:
    return match is not None and (match.source_digest is None or _is_same_source(identity, match))


def _may_show_view(
    identity: CameraIdentity, match: CameraRecord | None, record: CameraRecord, *, is_orphan: bool
) -> bool:
    """Return True if the camera `identity`, recognised as `match`, may have the view of another `record`."""
    is_unchanged = match == CameraRecord(str(identity.uid), identity.name, identity.source_digest)
    if record == match or is_unchanged:
        return False
    return (
        (is_orphan and not _has_known_source(identity, match))
        or identity.name == record.name
        or _is_same_source(identity, record)
    )
