"""`python -m chordwalk` is the `chordwalk` program."""

from chordwalk.cli.app import main

if __name__ == "__main__":
    main()
