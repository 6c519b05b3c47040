"""The choice of k."""
