"""Next-product recommendation with KASRL, from an event log and a catalogue."""
