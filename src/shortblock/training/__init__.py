"""One training loop, and the designs that it trains."""
