"""The entry point of the `critter` command."""

import sys


def main() -> None:
    # uv installs no bytecode, and many containers forbid writing it. Compiling every import afresh, in each of a run's
    # processes, adds seconds to the start. So bytecode is cached regardless, as numba's kernels are.
    sys.dont_write_bytecode = False
    from critter.launch import cli

    cli.main()


if __name__ == "__main__":
    main()
