"""What the user sees: the terminal, the run's files, plots and videos."""
