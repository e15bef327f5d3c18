"""To be filled."""

import click


@click.command()
def chat() -> None:
    pass
