"""Binary codes with their decoders."""
