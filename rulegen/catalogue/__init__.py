"""Reads a catalogue, infers its schema, and converts its products to pairs.

`preparation.prepare_catalogue` is the entry point for a whole source, and
`product.ProductPreparer` for a single product without Spark.
"""
