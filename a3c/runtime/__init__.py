"""Running a plan: the worker's loop, the lead's bookkeeping, processes and topologies."""
