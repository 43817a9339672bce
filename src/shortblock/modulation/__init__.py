"""Constellations and codebooks: power, textbook schemes and geometry."""
