"""Moved."""

from shortblock.core.progress import progress as progress
