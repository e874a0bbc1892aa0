"""The workspace operations behind the `rulegen graph` commands and their Python API."""
