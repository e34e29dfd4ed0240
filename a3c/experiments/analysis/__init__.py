"""Listing, plotting and comparing runs."""
