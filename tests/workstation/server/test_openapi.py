"""The OpenAPI document and the Swagger UI page."""

import re

import jsonschema_rs
from playwright.sync_api import expect

from tests.support.browser import click_button, collect_browser_errors
from tests.support.messages import make_event
from tests.support.workstation import serve_on_loopback
from workstation.schemas.authorization import API_SCOPES


def test_every_operation_has_unique_id_scope_and_valid_examples(site):
    document = site.app.openapi()
    schemas = document["components"]["schemas"]
    operations = [
        (path, operation) for path, methods in document["paths"].items() for operation in methods.values()
    ]
    assert len({operation["operationId"] for _, operation in operations}) == len(operations)
    for path, operation in operations:
        assert (
            not path.startswith("/api/")
            or re.search(r"Scope: `(.*)`", operation["description"])[1] in API_SCOPES
        )
        for name in re.findall(
            r"schemas/(?:Page_)?([A-Za-z-]+)", str([operation.get("requestBody"), operation["responses"]])
        ):
            assert schemas[name].get("examples"), name
    for name, schema in schemas.items():
        for example in schema.get("examples", []):
            jsonschema_rs.validate(
                {"$ref": f"#/components/schemas/{name}", "components": {"schemas": schemas}}, example
            )


def test_docs_page_executes_request_without_external_resources(site, page):
    site.replay_events(make_event(0, camera="Laundry roof"))
    browser_errors = collect_browser_errors(page)
    with serve_on_loopback(site) as base_url:
        page.goto(f"{base_url}/docs")
        click_button(page, "Authorize")
        page.locator(".modal-ux input").fill(site.api.headers["authorization"].split()[1])
        page.keyboard.press("Enter")
        click_button(page, "Close")
        page.get_by_text("List Alarms", exact=True).click()
        click_button(page, "Try it out")
        click_button(page, "Execute")
        expect(page.locator(".live-responses-table")).to_contain_text("Laundry roof")
    assert browser_errors == []
