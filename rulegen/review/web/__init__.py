"""The FastAPI review app: routes, templates and access control."""
