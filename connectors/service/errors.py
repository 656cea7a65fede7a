"""Why a service stops. Supervisors tell these apart by exit code."""

from stream_cluster.base.errors import StreamClusterError


class FencedError(StreamClusterError):
    """Another instance took over. Starting this one again would fence that one."""

    exit_code = 3


class RecoveryError(StreamClusterError):
    """Going on would lose or repeat something, so an operator must decide."""

    exit_code = 4


class BrokerError(StreamClusterError):
    """The broker cannot be reached, or refuses what the service needs."""

    exit_code = 5
