"""Running many training runs in parallel, and resuming those that are unfinished."""
