"""The return to the requested page after sign-in."""

import pytest

from tests.support.workstation import USER_PASSWORD
from workstation.server.accounts import add_user

CREDENTIALS = {"name": "Ana", "password": USER_PASSWORD}


@pytest.mark.parametrize("page_url", ["/", "/alarms/7", "/history?area=North+yard%26co&show=waiting"])
def test_sign_in_returns_to_requested_page(site, page_url):
    add_user(site.settings, role="operator", **CREDENTIALS)
    browser = site.create_browser_client()
    sign_in_url = browser.get(page_url).headers["location"]
    rejection = browser.post(sign_in_url, data=CREDENTIALS | {"password": "mistyped"})
    assert (rejection.status_code, f'action="{sign_in_url}"' in rejection.text) == (401, True)
    assert browser.post(sign_in_url, data=CREDENTIALS).headers["location"] == page_url


def test_return_url_on_another_site_is_ignored(site):
    add_user(site.settings, role="operator", **CREDENTIALS)
    for prefix in ["https://", "//", "/\\", "/\t/", "/\n/", "\\\\", " //", "http:", "javascript:", ""]:
        response = site.create_browser_client().post(
            "/sign-in", params={"next": f"{prefix}other.invalid"}, data=CREDENTIALS
        )
        assert response.headers["location"] == "/", prefix
