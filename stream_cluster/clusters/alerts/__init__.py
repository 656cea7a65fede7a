"""Notice bursts, and raise one alert for each.

`tally` lists the window's items in order of arrival, and `scan` finds the arrivals whose kin are
too young for chance, allowing for the stream's `clumping`. `burst` says which items that concerns,
`likeness` whether their topic is new, `rhythm` whether it happens every day, and `incidents`
whether it has been told already. `watch` joins them.
"""

from stream_cluster.clusters.alerts.watch import Watch

__all__ = ["Watch"]
