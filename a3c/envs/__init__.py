"""Environments: one batched contract, and the back ends behind it. Imports no torch."""
