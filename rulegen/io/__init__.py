"""File formats, paths, atomic writes and the Spark session, independent of any domain model.

This module imports nothing, so that a fast command loads only the modules that it uses.
"""
