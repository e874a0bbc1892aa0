"""Exports rules and links in the formats of spreadsheets, data warehouses and shop systems."""
