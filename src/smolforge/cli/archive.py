"""To be filled."""

import click


@click.command()
def search() -> None:
    pass


@click.command()
def replay() -> None:
    pass


@click.command()
def export() -> None:
    pass


@click.command()
def gc() -> None:
    pass
