"""Where experience is made and kept: the loop that steps envs, replay, and hindsight."""
