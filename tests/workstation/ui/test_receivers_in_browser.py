"""The receivers page and the flight form's serial numbers, in Chromium."""

from playwright.sync_api import expect

from tests.support.messages import make_heartbeat
from tests.support.network import run_tcp_server


def test_receiver_is_added_tested_and_used_by_a_flight(open_user_page, node):
    page = open_user_page("administrator", "Ana")
    node.send_message(make_heartbeat("Gate"))
    page.get_by_role("link", name="Admin", exact=True).click()
    page.get_by_role("link", name="Receivers").click()
    page.get_by_role("link", name="Remote ID").click()
    with run_tcp_server(lambda connection: None) as port:
        form = page.locator("#add")
        for label, value in (("Name", "Mast"), ("Host", "127.0.0.1"), ("Port", str(port))):
            form.get_by_label(label, exact=True).fill(value)
        form.get_by_label("Use TLS").uncheck()
        form.get_by_label("Silence timeout").fill("")
        form.get_by_role("button", name="Add").click()
        page.get_by_role("button", name="Test").click()
        expect(page.locator("#test-result-1")).to_contain_text("Connection closed")
        page.get_by_role("link", name="Flights").click()
        page.get_by_label("Reason").fill("Survey")
        page.get_by_label("Remote ID serial numbers").fill("abc1, ABC2 ")
        page.get_by_role("button", name="Authorise").click()
        expect(page.locator("#suppression-1")).to_contain_text("Only ABC1, ABC2")
