"""HAI: mines chains of relations that imply a target relation, for reviewers to score."""
