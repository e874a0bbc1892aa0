"""The domain model: pairs, rules and their counts, and matching rules against products."""
