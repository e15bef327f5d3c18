"""To be filled."""

import click


@click.command()
def memory() -> None:
    pass
