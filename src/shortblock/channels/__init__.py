"""Differentiable channels."""
