"""`matched`: a code learned through a receiver that models the link."""
