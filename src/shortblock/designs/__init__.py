"""The learned designs, each with its model, settings and trainer."""
