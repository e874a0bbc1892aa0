"""Measures the path reasoners on public graphs, and suggestions on catalogues."""
