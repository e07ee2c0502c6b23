"""The output pages in Chromium, with a real webhook receiver."""

from playwright.sync_api import expect
from standardwebhooks import Webhook

from tests.support.browser import click_button, follow_links
from tests.support.outputs import HttpReceiver, SelfSignedCertificate


def test_administrator_creates_tests_filters_and_removes_webhook(open_user_page, tmp_path):
    server_certificate = SelfSignedCertificate("localhost", tmp_path)
    client_certificate = SelfSignedCertificate("skypicket", tmp_path)
    page = open_user_page("administrator", "Ana")
    with HttpReceiver(server_certificate.create_server_context(client_certificate)) as receiver:
        follow_links(page, "Admin", "Outputs", "Webhook")
        page.get_by_label("Name", exact=True).fill("Video <system>")
        page.get_by_label("URL").fill(receiver.url.replace("127.0.0.1", "localhost"))
        page.get_by_text("Certificates, as").click()
        page.get_by_label("CA certificate").set_input_files(server_certificate.pem_path)
        page.get_by_label("Client certificate").set_input_files(client_certificate.pem_path)
        page.get_by_label("Drills").check()
        click_button(page, "Add")
        expect(page.locator("#secret-dialog pre")).to_contain_text("whsec_")
        secret = page.locator("#secret-dialog pre").inner_text()
        click_button(page, "Done")

        follow_links(page, "Video <system>")
        click_button(page, "Test")
        expect(page.locator("#output-status table")).to_contain_text("HTTP 204")
        assert (
            Webhook(secret).verify(receiver.requests[0].body, receiver.requests[0].headers)["type"] == "test"
        )

    page.get_by_label("Cleared").check()
    click_button(page, "Save")
    expect(page.locator("#toast")).to_have_text("Saved")
    saved_filter = page.request.get("/api/v1/outputs/1").json()["filter"]
    assert (saved_filter["kinds"], saved_filter["changes"][-1]) == (["drone", "fault", "drill"], "cleared")
    click_button(page, "Remove")
    expect(page.get_by_text("No outputs are configured")).to_be_visible()
