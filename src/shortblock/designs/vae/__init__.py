"""`vae`: the variational transceiver of AEVB-Comm."""
