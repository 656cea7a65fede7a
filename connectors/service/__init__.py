"""The parts of a long-running service that do not depend on where its messages come from."""
