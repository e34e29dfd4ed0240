"""Score, watch or record a trained model. See --help."""

from a3c.cli.main import main

if __name__ == "__main__":
    main("eval")
