"""From received symbols to LLRs."""
