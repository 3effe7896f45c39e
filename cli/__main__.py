"""`python -m cswin.cli` is `cswin`."""

from cswin.cli.main import main

if __name__ == "__main__":
    main(prog_name="cswin")
