"""One trainer for every preset."""
