from pathlib import Path
from typing import Any

import click

from pydarknet.cli.options import NumberRange, file_options, run_options
from pydarknet.models.zoo import DEFAULT_MODEL, ZOO
from pydarknet.support.reading import absolute

_FRIGATE_NAMES = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}
_FRIGATE_NAMES |= {"pottedplant": "potted plant", "diningtable": "dining table"}
_FRIGATE_BOXES = 20


def _parse_models(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    models: dict[str, str] = {}
    for text in texts:
        name, _, model = text.partition("=") if "=" in text and not Path(text).exists() else ("", "", text)
        path = Path(absolute(model))
        name = name or (model if model in ZOO else path.name if path.is_dir() else path.stem)
        if name in models or name == "list" or "/" in name:
            raise click.BadParameter(f"the name '{name}' is taken or unfit for a URL. Write NAME={model}.")
        models[name] = model
    return models


def _parse_renames(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    pairs = [pair.partition("=")[::2] for text in texts for pair in text.split(",")]
    if not all(old and new for old, new in pairs):
        raise click.BadParameter("write OLD=NEW, such as motorbike=motorcycle.")
    return dict(pairs)


@click.command()
@click.option(
    "-m",
    "--model",
    "models",
    metavar="[NAME=]MODEL",
    multiple=True,
    default=[DEFAULT_MODEL],
    show_default=True,
    callback=_parse_models,
    help="Any number. The first is the default.",
)
@file_options
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other than loopback needs a key.")
@click.option("--port", type=click.IntRange(0, 65535), default=5000, show_default=True)
@click.option(
    "--api-key", metavar="KEY", envvar="PYDARKNET_API_KEY", help="Also $PYDARKNET_API_KEY, which `ps` does not show."
)
@click.option("--no-api-key", is_flag=True, help="Serve other machines without a key.")
@click.option(
    "--rename", metavar="OLD=NEW", multiple=True, callback=_parse_renames, help="A class, for DeepStack's clients."
)
@click.option("--max-boxes", type=click.IntRange(1), metavar="N", help="The most that DeepStack's clients get.")
@click.option("--frigate", is_flag=True, help="Short for Frigate's names of COCO's classes, and --max-boxes 20.")
@click.option("--queue", type=click.IntRange(0), default=64, show_default=True, help="Requests that may wait.")
@click.option("--max-megabytes", type=NumberRange(0.001, 2000), default=32, show_default=True, help="Of a request.")
@click.option("--max-megapixels", type=NumberRange(0.001, 500), default=100, show_default=True, help="Of an image.")
@click.option("--max-tiles", type=click.IntRange(1, 20_000), default=500, show_default=True, help="Of an image.")
@run_options
def serve(models: dict[str, str], host: str, port: int, api_key: str | None, frigate: bool, **given: Any) -> None:
    """Put models behind HTTP: a route of our own, DeepStack's API, and a page to try them on."""
    from pydarknet.detector import Detector
    from pydarknet.serve import server
    from pydarknet.serve.service import RequestLimits, ServeOptions

    if not (given.pop("no_api_key") or api_key or server.is_loopback(host)):
        raise click.UsageError(f"other machines can reach --host {host}. Give --api-key, or pass --no-api-key.")
    if len(models) > 1 and any(given[key] for key in ("weights", "names", "data")):
        raise click.UsageError("--weights, --names and --data suit one model. Keep each model's files in a folder.")
    most_bytes, most_pixels = (round(1e6 * given.pop(key)) for key in ("max_megabytes", "max_megapixels"))
    limits = RequestLimits(given.pop("queue"), most_bytes, most_pixels, given.pop("max_tiles"))
    renames = (_FRIGATE_NAMES if frigate else {}) | given.pop("rename")
    options = ServeOptions(api_key, limits, renames, given.pop("max_boxes") or (_FRIGATE_BOXES if frigate else None))
    server.serve(lambda: {name: Detector(model, **given) for name, model in models.items()}, host, port, options)
