"""Translation of the review app and the report into Simplified Chinese."""
