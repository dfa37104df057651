"""Subcommands. Each imports what it needs, so that help is instant."""

import typer

app = typer.Typer()
