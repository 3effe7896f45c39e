"""CSWinTT at the paper's size."""
