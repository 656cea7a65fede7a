"""The errors we raise on purpose. Each message names the cause and the fix."""


class StreamClusterError(Exception):
    """Base class of every error that stream-cluster raises."""


class InputError(StreamClusterError, ValueError):
    """Data or a setting was refused, and nothing changed."""


class ContradictionError(InputError):
    """A correction conflicts with earlier ones, which the message names."""


class CheckpointError(StreamClusterError):
    """A checkpoint or export cannot be written, or cannot be trusted when read."""


class RefreshError(StreamClusterError):
    """A refresh could not draw the clusters, and nothing changed."""


class ShardLostError(StreamClusterError):
    """Part of a sharded window is gone; the engine must be loaded again from a checkpoint."""
