"""The tester's rules: when to test, on which weights, and which model is best."""
