"""Measures the label queue, with a catalogue's own labels as a simulated reviewer."""
