"""Data checks that Great Expectations evaluates on the prepared products."""
