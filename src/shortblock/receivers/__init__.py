"""Receivers for any codebook."""
