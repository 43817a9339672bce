"""Where and how fast things run: devices, tiles, workers and the matrix product."""
