"""Measures the quality claims of the docs, through the whole pipeline."""
