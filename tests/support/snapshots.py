"""Snapshot comparison, and normalisation that excludes prose and Python names from snapshots.

After an intended change to the contract, run `UPDATE_SNAPSHOTS=1 pytest tests/contract` and review the diff.
"""

import difflib
import json
import os
from pathlib import Path

SNAPSHOT_DIRECTORY = Path(__file__).parents[1] / "contract" / "snapshots"
PROSE_KEYWORDS = ("description", "summary", "title")


def format_json(value):
    return json.dumps(value, indent=1, sort_keys=True) + "\n"


def load_snapshot(name, actual):
    """Return the snapshot `name`, after overwriting it with `actual` if UPDATE_SNAPSHOTS=1."""
    path = SNAPSHOT_DIRECTORY / f"{name}.json"
    if os.environ.get("UPDATE_SNAPSHOTS") == "1":
        path.write_text(format_json(actual), encoding="utf-8")
    return json.loads(path.read_bytes())


def assert_matches_snapshot(name, actual):
    """Assert that `actual`, converted to JSON, equals the snapshot `name`."""
    expected_lines = format_json(load_snapshot(name, actual)).splitlines()
    actual_lines = format_json(actual).splitlines()
    diff = difflib.unified_diff(expected_lines, actual_lines, f"{name}.json", "actual", n=8, lineterm="")
    assert actual_lines == expected_lines, "\n".join(diff)


def strip_prose(schema):
    """Return an OpenAPI document or JSON Schema without descriptions, summaries, titles and examples."""
    if isinstance(schema, list):
        return [strip_prose(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: strip_prose(value)
        for key, value in schema.items()
        if key != "examples" and not (key in PROSE_KEYWORDS and isinstance(value, str))
    }


def get_anonymous_schema(model):
    """Return the JSON Schema of the pydantic class `model`, with no prose and every `$ref` inlined."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})

    def inline_references(value):
        if isinstance(value, list):
            return [inline_references(item) for item in value]
        if not isinstance(value, dict):
            return value
        target = definitions[value["$ref"].rpartition("/")[2]] if "$ref" in value else {}
        return {key: inline_references(item) for key, item in (target | value).items() if key != "$ref"}

    return strip_prose(inline_references(schema))


def get_key_paths(value, prefix=""):
    """Return the sorted paths of all keys in the JSON `value`, such as `data.alarm.cameras[].name`."""
    if isinstance(value, list):
        return sorted({path for item in value for path in get_key_paths(item, f"{prefix}[]")})
    if not isinstance(value, dict):
        return []
    children = {f"{prefix}.{key}".lstrip("."): item for key, item in value.items()}
    return sorted([*children, *(path for key, item in children.items() for path in get_key_paths(item, key))])
