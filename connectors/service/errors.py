"""Why a service stops. Supervisors tell these apart by exit code."""

from stream_cluster.base.errors import StreamClusterError


class FencedError(Exception):
    """Another replica took over, so what is in memory may never be committed."""


class RecoveryError(StreamClusterError):
    """Going on would lose or repeat something, so an operator must decide."""

    exit_code = 4


class StoppedError(Exception):
    """A signal came while the service was waiting, with nothing half done."""
