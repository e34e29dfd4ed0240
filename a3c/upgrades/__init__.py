"""Reading the files of earlier releases.

Each kind of stored file has one module here, whose `upgrade()` turns any earlier format into
today's. No other code knows an old format. docs/files.md describes today's.
"""

FORMAT_VERSION = 4  # of model files, replay files and config.json
