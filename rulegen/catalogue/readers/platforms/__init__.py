"""The export formats of shop platforms, their detection, and their conversion to raw rows."""
