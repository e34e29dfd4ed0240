"""Many runs as one experiment: sweeps, comparisons and hyperparameter searches."""
