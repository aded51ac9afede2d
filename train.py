"""Run `python train.py --help` for the options."""

from rnng.cli.main import train

if __name__ == "__main__":
    train()
