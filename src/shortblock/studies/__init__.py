"""Experiments as TOML data: what to train, sweep, draw and check, and the running of it."""
