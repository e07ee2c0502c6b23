"""Removal of the node that `skypicket run` starts."""

from dataclasses import replace

import pytest

from shared.errors import UserError
from tests.support.messages import make_heartbeat
from workstation.server.brokers.credentials import LOCAL_NODE_ID, BrokerCredentialStore
from workstation.server.nodes import SiteNodeProvisioner, deprovision_node


@pytest.fixture
def credential_store(site):
    site.ingest_messages(make_heartbeat("Gate"), node=LOCAL_NODE_ID)
    credential_store = BrokerCredentialStore(site.settings.data_dir)
    credential_store.get_or_create_password(LOCAL_NODE_ID)
    return credential_store


@pytest.mark.parametrize(("is_running", "expected_status"), [(True, 409), (False, 204)])
def test_local_node_is_removed_only_while_not_running(site, credential_store, is_running, expected_status):
    provisioner = SiteNodeProvisioner(site.settings.data_dir, has_local_node=is_running)
    site.app.state.app_state = replace(site.app_state, node_provisioner=provisioner)
    browser = site.create_logged_in_client()
    assert ("DELETE /api/v1/nodes/1" in browser.get("/nodes").text) != is_running
    assert browser.delete("/api/v1/nodes/1").status_code == expected_status
    assert len(site.list_items("cameras")) == len(credential_store.list_node_ids()) == int(is_running)


def test_command_line_does_not_revoke_local_node(site, credential_store):
    with pytest.raises(UserError, match="part of `skypicket run`"):
        deprovision_node(site.settings, LOCAL_NODE_ID)
    assert credential_store.list_node_ids() == [LOCAL_NODE_ID]
