"""Sends a run's metrics to experiment trackers, such as TensorBoard."""
