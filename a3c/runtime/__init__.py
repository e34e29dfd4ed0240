"""Running a plan: the worker's loop, the main process's bookkeeping, processes and topologies."""
