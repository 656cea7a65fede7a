"""`stream-cluster serve`: a service whose input is requests, and whose journal is on its disk."""
