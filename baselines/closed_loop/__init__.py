"""Runs rulegen night after night against a synthetic shop whose truth is known.

`scenario` holds the parameters, `shop` the catalogue and its staff, `oracle` the expected state of
each link, `metrics` the readers of each output that shows a metric, and `simulation` the loop.
"""
