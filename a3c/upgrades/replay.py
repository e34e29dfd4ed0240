"""Replay files of earlier releases."""

import numpy as np

from a3c.envs.spaces.observations import ObservationCodec


def upgrade(arrays: dict[str, np.ndarray], codec: ObservationCodec) -> dict[str, np.ndarray]:
    """Return the arrays of a replay file in today's format, without `format_version`.

    Today each part of the observation has an array of its own. Files with no version hold the
    images as "image0", "image1"... and all other parts joined in "vector".
    """
    if arrays.pop("format_version", None) is not None:
        return arrays
    vector, images = arrays.pop("vector", np.zeros((0, 0))), 0
    for leaf in codec.leaves:
        if leaf.image:
            part, images = arrays.pop(f"image{images}"), images + 1
        else:
            part, vector = np.split(vector, codec.arrays[leaf.key][0], axis=1)
        arrays[f"observation.{leaf.key}"] = part
    return arrays
