import click

from pydarknet.models.zoo import DEFAULT_MODEL, ZOO


@click.group(invoke_without_command=True)
@click.pass_context
def models(context: click.Context) -> None:
    """List the zoo: the models that -m knows by name."""
    from pydarknet.cli.tables import table

    if context.invoked_subcommand is None:
        rows = [
            [
                name + " (default)" * (name == DEFAULT_MODEL),
                f"{model.size / 1e6:.1f}",
                str(model.find() or "not downloaded"),
            ]
            for name, model in ZOO.items()
        ]
        click.echo(table(("name", ">MB", "weights"), rows))


@models.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True, type=click.Choice([*ZOO]))
def pull(names: tuple[str, ...]) -> None:
    """Download models' weights, and print where they are."""
    for name in names:
        click.echo(ZOO[name].fetch())
