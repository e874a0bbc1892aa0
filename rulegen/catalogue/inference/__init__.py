"""Infers a `CatalogueSchema` from a sample of a catalogue's cells.

Import nothing here: `catalogue.features` imports `inference.exclusion`, and most other modules of
this package import `catalogue.features`.
"""
