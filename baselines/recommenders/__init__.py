"""Measures the recommender against SASRec, simple baselines and its ablations."""
