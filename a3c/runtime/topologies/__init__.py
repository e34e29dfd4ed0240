"""The code that runs each topology of `a3c.runtime.topology`. `table.py` lists it."""
