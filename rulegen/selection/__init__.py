"""Selects a rule set from the mined proposals, and estimates its precision by cross-fitting.

Start at `selector`. The store imports `results`, so this file must import nothing.
"""
