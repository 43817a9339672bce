"""Moved."""

from shortblock.compute.host import keep_freed_memory as keep_freed_memory
