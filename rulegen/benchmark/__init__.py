"""Compares rulegen with Apriori, on the same pairs, split and thresholds."""
