"""One Monte Carlo loop, and the results that it stores."""
