"""The speed harness. Each part produces one table of wall-clock times, on an idle machine."""
