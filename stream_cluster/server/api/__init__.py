"""Requests and replies. They reach a service only through a `Backend`."""
