"""A renamed pydantic class keeps its schema name in the OpenAPI document."""

import json
from typing import Literal

import pytest
from fastapi import FastAPI
from pydantic import BaseModel, Field, computed_field, create_model

from workstation.server.openapi import rename_schemas


class Page[Item](BaseModel):
    items: list[Item]


class ModeDependentModel(BaseModel):
    @computed_field
    @property
    def total(self) -> int:
        return 0


def generate_document(member_name, container_name):
    """Return an OpenAPI document that has the two classes in generic, per-mode and discriminated forms."""
    member = create_model(member_name, __base__=ModeDependentModel, kind=Literal["first"])
    other_member = create_model("CatDoor", kind=Literal["second"])
    container = create_model(container_name, pet=(member | other_member, Field(discriminator="kind")))
    app = FastAPI()

    @app.post("/")
    def list_items(body: container) -> Page[container]: ...

    return app.openapi()


def test_renamed_classes_produce_the_same_document():
    expected = generate_document("Cat", "Home")
    assert {"Cat-Input", "Cat-Output", "Page_Home_"} <= expected["components"]["schemas"].keys()
    assert '"mapping"' in json.dumps(expected)
    document = generate_document("Home", "HomeResponse")  # One class takes the other's published name.
    assert rename_schemas(document, {"Home": "Cat", "HomeResponse": "Home"}) == expected


def test_published_name_matches_complete_class_names_only():
    document = rename_schemas(generate_document("Cat", "Home"), {"Cat": "Dog"})
    assert document == generate_document("Dog", "Home")


def test_two_schemas_cannot_be_published_under_one_name():
    with pytest.raises(ValueError, match="both published as Cat-Input"):
        rename_schemas(generate_document("Cat", "Home"), {"Home": "Cat"})
