"""Links: drawing their gains, and applying them."""
