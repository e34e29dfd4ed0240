"""The main process's bookkeeping: limits, the clock, saving, the callback and the opening lines."""
