"""Run `python evaluate.py --help` for the options."""

from rnng.cli.main import evaluate

if __name__ == "__main__":
    evaluate()
