"""Runs the code examples of the integrator docs against a workstation on loopback."""

import json
import os
import re
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support.browser import serve_workstation
from tests.support.messages import make_event, make_heartbeat
from workstation.clock import get_utc_now

DOCS_DIRECTORY = Path(__file__).parents[3] / "docs" / "integrator"
INTERPRETER_COMMANDS = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}


def read_examples(port):
    """Return the language and code of each fenced block, with port 8080 replaced by `port`."""
    text = "".join((DOCS_DIRECTORY / name).read_text(encoding="utf-8") for name in ("guide.md", "api.md"))
    return re.findall(r"^```(\w*)\n(.*?)^```", text.replace(":8080", f":{port}"), re.DOTALL | re.MULTILINE)


def run_example(language, code, **options):
    """Run `code` and return its standard output.

    A feed example never exits: return the line that reports the closed alarm, and kill its process group.
    """
    command = [*INTERPRETER_COMMANDS[language], code]
    if "/feed" not in code:
        return subprocess.run(
            command, check=True, stdout=subprocess.PIPE, text=True, timeout=120, **options
        ).stdout
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True, **options
    ) as process:
        try:
            return next(line for line in process.stdout if re.search(r'"what":"closed"|1 closed', line))
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def test_documented_examples_produce_expected_output(settings_with_broker, node, find_executable, tmp_path):
    find_executable("curl")
    (tmp_path / ".curlrc").write_text("fail\nsilent\nshow-error\nmax-time = 120\n")
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "CURL_HOME": str(tmp_path),
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
        "SKYPICKET_DATA_DIR": str(settings_with_broker.data_dir),
    }
    if settings_with_broker.database_url:
        environment["SKYPICKET_DATABASE_URL"] = settings_with_broker.resolved_database_url
    (_, setup_code), *examples = read_examples(settings_with_broker.port)
    environment["KEY"], environment["API"] = run_example(
        "sh", f"{setup_code}echo $KEY $API", env=environment, cwd=tmp_path
    ).split()
    with serve_workstation(settings_with_broker):
        node.send_message(make_heartbeat("North gate"))
        node.send_until_committed(make_event(-1, 0, camera="North gate", start=get_utc_now()))
        (
            alarm_actions_output,
            cameras_output,
            stream_output,
            polling_output,
            pagination_output,
            _,
            version_output,
        ) = [run_example(*example, env=environment, cwd=tmp_path) for example in examples]
    assert '"acknowledged_by":"Control room"' in alarm_actions_output
    assert "items" in json.loads(cameras_output)
    assert json.loads(stream_output.removeprefix("data: "))["alarm"]["outcome"] == "drone"
    assert (polling_output, pagination_output.count("[100.0, 80.0, 12.0, 8.0]")) == ("Alarm 1 closed\n", 2)
    assert re.fullmatch(r"\w{32}\n", version_output)
    assert (tmp_path / "snapshot.jpg").read_bytes().startswith(b"\xff\xd8")
    assert "Patrol sent" in (tmp_path / "alarms.csv").read_text(encoding="utf-8")
    assert json.loads((tmp_path / "tracks.jsonl").read_bytes())["label"] == "drone"
    assert zipfile.is_zipfile(tmp_path / "incident.zip")
