"""Adapters for other learners. Each is tuned and calibrated within the same budget."""
