"""Tests that a node does not lock a camera's account with a wrong password."""

import re
from functools import partial
from types import SimpleNamespace

from edge_node.capture.errors import CameraLoginError
from edge_node.capture.video import read_video
from edge_node.daemon.login_backoff import LoginBackoff
from edge_node.daemon.supervisor import WATCHDOG_TIMEOUT_SECONDS
from tests.support.cameras import run_camera
from tests.support.polling import wait_until


def test_delay_doubles_up_to_limit_while_status_is_reported():
    reports, timeouts, delay_minutes = [], [], []
    parent = SimpleNamespace(send_message=reports.append, stop_event=SimpleNamespace(wait=timeouts.append))
    backoff = LoginBackoff(parent)
    for attempt_index in range(6):
        if attempt_index == 5:
            backoff.reset_delay()
        timeouts.clear()
        backoff.wait_for_retry(CameraLoginError("rejected"))
        delay_minutes.append(sum(timeouts) // 60)
        assert f"after {delay_minutes[-1]} minutes" in reports[-1].reason
        assert max(timeouts) < WATCHDOG_TIMEOUT_SECONDS
    assert delay_minutes == [5, 10, 20, 30, 30, 5]


def test_node_sends_wrong_password_once_and_reports_delay(start_node):
    with run_camera(algorithms=["MD5"]) as camera:
        url = f"http://admin:wrong@127.0.0.1:{camera.server_port}/video"
        workstation = start_node(is_live=True, gate=partial(read_video, url))
        wait_until(lambda: workstation.get_camera_status().state == "offline")
        heartbeat_count = len(workstation.heartbeats)
        wait_until(lambda: len(workstation.heartbeats) > heartbeat_count)
    assert re.search("401 Unauthorized.*Retrying after 5 minutes", workstation.get_camera_status().reason)
    assert len(list(filter(None, camera.authorizations))) == 1
