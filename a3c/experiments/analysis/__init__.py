"""Reading finished runs and comparing them."""
