"""Starting many runs side by side, and seeing them to their end."""
