"""Readers that convert files, directories, Spark tables and data frames to raw rows."""
