"""The Python API: rulegen's commands with data frames as inputs and results."""
