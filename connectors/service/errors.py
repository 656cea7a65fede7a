"""Why a service stops. Supervisors tell these apart by exit code."""

from stream_cluster.base.errors import StreamClusterError


class FencedError(StreamClusterError):
    """Another instance took over. Starting this one again would fence that one."""

    exit_code = 3


class RecoveryError(StreamClusterError):
    """Going on would lose or repeat something, so an operator must decide."""

    exit_code = 4


class StoppedError(Exception):
    """A signal came while the service was waiting, with nothing half done."""
