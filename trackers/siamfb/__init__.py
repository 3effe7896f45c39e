"""SiamFB, and SiamRPN++ as its special case."""
