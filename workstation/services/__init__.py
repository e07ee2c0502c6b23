"""Domain logic, one module or package per subject. Imports `schemas` and below; no FastAPI or Jinja."""
