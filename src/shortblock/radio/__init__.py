"""Files as frames of symbols, the recordings that hold them, and the way back."""
