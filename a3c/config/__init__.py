"""Settings: their one definition, their spellings and their files. Imports no torch."""
