"""What processes share: memory, weights, optimizer statistics and counters. Nothing has a lock."""
