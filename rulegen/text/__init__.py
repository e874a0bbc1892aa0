"""Text normalisation, formatting for messages, and fuzzy matching of names."""
