"""Learns the rules of a scene that the catalogue does not have, from a reviewer's answers.

`service` is the entry point between runs, and `publishing` within one.
"""
