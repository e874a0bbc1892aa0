"""Mines rule proposals with a reinforcement-learning agent and local search.

Start at `trainer`. The report imports `metrics`, so this file must import nothing.
"""
