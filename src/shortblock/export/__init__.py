"""A modem in the formats of other tools."""
