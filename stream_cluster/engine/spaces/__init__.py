"""Many engines that share nothing but their settings, threads and checkpoint: one per space."""
