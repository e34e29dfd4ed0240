"""The tester's rules: when to test, on how many episodes, and which model is best."""
