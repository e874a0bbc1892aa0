"""Checks that compare a catalogue with those of previous runs before its run is published."""
