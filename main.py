"""Train an agent. See --help."""

from a3c.cli.main import main

if __name__ == "__main__":
    main("train")
