"""Helpers that run a real workstation and drive it in Chromium."""

import re
import socket
from contextlib import contextmanager

import httpx2
from playwright.sync_api import expect

from tests.support.polling import wait_until
from workstation.server.accounts import add_user, ensure_initial_credentials
from workstation.server.web_server import run_web_server

expect.set_options(timeout=30_000)

RECORD_TONES_SCRIPT = """
  window.tones = [];
  const start = OscillatorNode.prototype.start;
  OscillatorNode.prototype.start = function (when) {
    tones.push(this.frequency.value);
    start.call(this, when);
  };
"""
ALARM_TONE_PLAYED_SCRIPT = "() => tones.includes(988)"
FAULT_TONE_PLAYED_SCRIPT = "() => tones.includes(440)"


def get_base_url(settings):
    return f"http://{settings.host}:{settings.port}"


@contextmanager
def serve_workstation(settings, node_provisioner=None):
    """Run the web server on `settings.host` and `settings.port`; enter once it reports healthy."""
    with (
        socket.create_server((settings.host, settings.port)) as listening_socket,
        run_web_server(settings, listening_socket, node_provisioner),
    ):
        wait_until(lambda: httpx2.get(f"{get_base_url(settings)}/healthz", trust_env=False).is_success)
        yield


def log_in(page, settings, credentials=None):
    credentials = credentials or ensure_initial_credentials(settings, require_change=False)
    page.goto(get_base_url(settings))
    page.get_by_label("Name").fill(credentials.name)
    page.get_by_label("Password").fill(credentials.password)
    page.keyboard.press("Enter")
    expect(page.locator("#status-banner")).to_be_visible()
    page.wait_for_load_state()


def collect_browser_errors(page):
    """Return a list that collects script errors, content security policy violations and external requests.

    Responses with status 409 or 422 are excluded: the page reports them to the user.
    """

    def record_console_error(message):
        if message.type == "error" and not re.search("status of (409|422)", message.text):
            errors.append(message.text)

    errors = []
    page.on("pageerror", errors.append)
    page.on("console", record_console_error)
    page.on("request", lambda request: "//127.0.0.1:" in request.url or errors.append(request.url))
    return errors


class BrowserSession:
    """A new user with `role`, logged in on a page in its own browser context."""

    def __init__(self, browser, settings, role, name):
        context = browser.new_context(base_url=get_base_url(settings))
        context.set_default_timeout(30_000)
        self.page = context.new_page()
        self.page.add_init_script(RECORD_TONES_SCRIPT)
        self.page.on("dialog", lambda dialog: dialog.accept())
        self.errors = collect_browser_errors(self.page)
        log_in(self.page, settings, add_user(settings, name=name, role=role))


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow_links(page, *link_names):
    for link_name in link_names:
        page.get_by_role("link", name=link_name, exact=True).first.click()
        page.wait_for_load_state()
