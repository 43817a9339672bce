"""Codebooks as tensors: labels, power, textbook schemes and geometry."""
