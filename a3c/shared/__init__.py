"""What processes share: memory, weights and counters. Nothing has a lock."""
