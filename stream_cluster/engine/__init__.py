"""The engine: its public calls, one change, and what is recorded, saved and exported."""
