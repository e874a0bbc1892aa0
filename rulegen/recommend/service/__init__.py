"""The workspace operations behind the `rulegen recommend` commands and their Python API."""
