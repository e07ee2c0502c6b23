"""oidc-provider-mock on loopback, with a registered client and the PKCE check that it lacks."""

import base64
import hashlib
import re
import threading
from urllib.parse import parse_qs, urlsplit

import flask
import httpx2
import oidc_provider_mock
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from werkzeug.serving import make_server

# The provider reads two attributes that Authlib 1.10 has moved to `payload`.
FlaskOAuth2Request.redirect_uri = property(lambda request: request.payload.redirect_uri)
FlaskOAuth2Request.data = property(lambda request: request.payload.data)


class IdentityProviderServer:
    """While `is_down`, it answers 503. `edit_response(path, document)` may modify any JSON response."""

    def __init__(self):
        self.is_down, self.edit_response = False, lambda path, document: None
        self._challenges_by_code = {}
        app = oidc_provider_mock.app(require_client_registration=True, require_nonce=True)
        app.add_url_rule("/favicon.ico", "favicon", lambda: ("", 204))
        app.before_request(self._check_request)
        app.after_request(self._process_response)
        self._server = make_server("127.0.0.1", 0, app, threaded=True)
        self.issuer = f"http://127.0.0.1:{self._server.server_port}"
        self._client = httpx2.Client(base_url=self.issuer, trust_env=False)
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True)
        self._thread.start()

    def close(self):
        self._server.shutdown()
        self._thread.join()
        self._client.close()

    def register_client(self, dashboard_url):
        """Return the body of `PUT /single-sign-on` for a workstation at `dashboard_url`."""
        redirect_uris = [f"{dashboard_url}/sign-in/sso/callback"]
        client = self._client.post("/oauth2/clients", json={"redirect_uris": redirect_uris}).json()
        return {
            "name": "Site login",
            "issuer": self.issuer,
            "client_id": client["client_id"],
            "client_secret": client["client_secret"],
            "dashboard_url": dashboard_url,
            "administrator_groups": ["security-admins"],
            "operator_groups": ["guards"],
        }

    def set_user(self, subject, **claims):
        self._client.put(f"/users/{subject}", json=claims).raise_for_status()

    def authorize(self, authorization_url, **form):
        """Submit the provider's login form, and return the URL to which it redirects."""
        return self._client.post(authorization_url, data=form).headers["location"]

    def _check_request(self):
        form = flask.request.form
        if self.is_down:
            return "", 503
        if expected_challenge := self._challenges_by_code.get(form.get("code")):
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            if base64.urlsafe_b64encode(digest).decode().rstrip("=") != expected_challenge:
                return {"error": "invalid_grant"}, 400
        return None

    def _process_response(self, response):
        request = flask.request
        for code in parse_qs(urlsplit(response.location or "").query).get("code", []):
            assert request.args["code_challenge_method"] == "S256"
            self._challenges_by_code[code] = request.args["code_challenge"]
        if response.mimetype == "text/html":  # Its pages link to a stylesheet on the internet.
            response.set_data(re.sub(rb"<link[^>]*>", b"", response.get_data()))
        if response.is_json:
            self.edit_response(request.path, document := response.json)
            response.set_data(flask.json.dumps(document))
        return response
