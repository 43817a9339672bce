"""The contracts, and what every room shares: CSI, units, errors and random streams."""
