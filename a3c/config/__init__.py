"""Settings: their one definition, their files, and the presets. Imports no torch."""
