"""Trained models: their files, finding them, playing them and exporting them."""
