"""Expands structured cells (JSON, name:value lists, paths and flags) into plain cells."""
