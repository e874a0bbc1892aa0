"""The results of a benchmark. The field names are stored, and are documented columns."""

from pydantic import BaseModel


class MethodResult(BaseModel):
    method: str
    precision: float | None
    """None where no link was predicted."""
    coverage: float
    rules: int
    body_length: float | None
    """The mean over its rules."""
    cpu_seconds: float
    reached: str
    """The support and body length that the search reached."""


class BenchmarkResult(BaseModel):
    test_products: int
    test_links: int
    methods: list[MethodResult]
