"""Figures that need no simulation."""
