"""From flags, files, saved runs and presets to one checked plan."""
