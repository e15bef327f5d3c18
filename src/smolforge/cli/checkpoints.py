"""To be filled."""

import click


@click.command()
def checkpoints() -> None:
    pass


@click.command()
def rewind() -> None:
    pass
