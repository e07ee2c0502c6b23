"""A user with a TOTP second factor."""

import base64
import hmac
import re
from datetime import timedelta

from tests.support.workstation import USER_PASSWORD, assert_success

API_PATH = "/api/v1/second-factor"


def compute_code(key, time):
    """Return the code of RFC 6238, computed independently of the workstation's library."""
    digest = hmac.digest(base64.b32decode(key), (int(time.timestamp()) // 30).to_bytes(8), "sha1")
    offset = digest[-1] % 16
    return f"{int.from_bytes(digest[offset : offset + 4]) % 2**31 % 10**6:06}"


class EnrolledUser:
    """The operator Ana, who added a second factor a minute ago."""

    def __init__(self, site):
        self.site, self.browser = site, site.create_logged_in_client("operator")
        self.enroll()

    def enroll(self):
        self.key = assert_success(self.browser.post(API_PATH))["key"]
        body = {"password": USER_PASSWORD, "code": compute_code(self.key, self.site.now)}
        assert_success(self.browser.post(f"{API_PATH}/confirm", json=body))
        self.site.now += timedelta(seconds=60)

    def remove_second_factor(self):
        assert_success(self.browser.post(f"{API_PATH}/remove", json={"password": USER_PASSWORD}))

    def submit_password(self, password=USER_PASSWORD):
        """Return a new browser, and its response to the password."""
        browser = self.site.create_browser_client()
        return browser, browser.post("/sign-in?next=/history", data={"name": "Ana", "password": password})

    def submit_code(self, browser, form, code=None):
        fields = dict(re.findall(r'name="(name|challenge)" value="([^"]*)"', form.text))
        action = re.search(r'method="post" action="([^"]*)"', form.text)[1]
        return browser.post(action, data=fields | {"code": code or compute_code(self.key, self.site.now)})
