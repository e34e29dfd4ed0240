"""Many runs as one experiment: a sweep, a comparison or a search."""
