"""Environments: one interface for a batch of envs (`EnvBatch`), and the back ends that run it.

`lookup` finds the env that the user named, `inspection` reads its spaces into a `Task`, and
`factory` builds batches of it.
"""
