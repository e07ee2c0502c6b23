"""Entry point of `python -m skypicket`."""

from skypicket.cli import main

if __name__ == "__main__":
    main()
