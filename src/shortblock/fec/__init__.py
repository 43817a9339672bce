"""Binary codes and their decoders: bits to coded bits, and LLRs of those back to bits."""
