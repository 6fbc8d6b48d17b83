import click

from pydarknet.models.zoo import DEFAULT_MODEL, ZOO


@click.group(invoke_without_command=True)
@click.pass_context
def models(context: click.Context) -> None:
    """List the model zoo: the models that can be selected by name.

    The table gives the size of each model's weights, and their path if they are on this machine. Weights are
    downloaded on first use, or in advance with `pydarknet models pull NAME`.
    """
    from pydarknet.cli.tables import table

    if context.invoked_subcommand is None:
        rows = [
            [
                f"{name} (default)" if name == DEFAULT_MODEL else name,
                f"{model.size / 1e6:.1f}",
                str(model.find() or "not downloaded"),
            ]
            for name, model in ZOO.items()
        ]
        click.echo(table(("name", ">MB", "weights"), rows))


@models.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True, type=click.Choice([*ZOO]))
def pull(names: tuple[str, ...]) -> None:
    """Download the weights of zoo models, and print their paths."""
    for name in names:
        click.echo(ZOO[name].fetch())
