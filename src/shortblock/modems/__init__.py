"""Everything that maps bits to symbols and symbols to LLRs."""
