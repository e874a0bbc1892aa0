"""Predicts links, and decides what each (product, scene) means once predictions come back.

`labels` says what a link counts as, and `delivery` where a predicted link is. Every figure that
depends on who made a link comes from those two modules.
"""
