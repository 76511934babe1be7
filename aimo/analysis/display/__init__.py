"""Writes reports, replays, comparisons, simulations and sweeps as plain text for a terminal."""
