"""`python -m safelfd` is the command."""

from safelfd.cli.app import main

if __name__ == "__main__":
    main()
