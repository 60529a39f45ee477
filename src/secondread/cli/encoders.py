"""Commands for encoders."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from secondread.cli import options as o
from secondread.cli.display import printable, session, show_table
from secondread.encoders import DEFAULT_SOURCE
from secondread.errors import SecondreadError

if TYPE_CHECKING:
    from secondread.client.encoders import EncoderOptions
    from secondread.v1.models_pb2 import Encoder

Source = Annotated[
    str, Argument(help="A Hugging Face repository, a model's folder, or a converted file.")
]
Held = Annotated[str, Argument(help="From `encoders list`.")]
Name = Annotated[str | None, Option("--name", help="In place of the source's.", metavar="NAME")]
Mpp = Annotated[
    float | None, Option(help="The resolution to read at: 0.5 if trained at 20×.", metavar="UM")
]
Size = Annotated[int | None, Option(help="The input's side.", metavar="PIXELS", min=1)]
Mean = Annotated[str | None, Option(help="Subtracted from the input.", metavar="R,G,B")]
Std = Annotated[str | None, Option(help="What the input is then divided by.", metavar="R,G,B")]
Arguments = Annotated[
    list[str] | None,
    Option(help="An argument from the model's card. Repeatable.", metavar="NAME=VALUE"),
]


def add(
    source: Source = DEFAULT_SOURCE,
    name: Name = None,
    mpp: Mpp = None,
    size: Size = None,
    mean: Mean = None,
    std: Std = None,
    option: Arguments = None,
    store: o.Store = None,
    server: o.Server = None,
) -> None:
    """Convert and add a transformers or timm model. The first is the default."""
    settings = _settings(mpp, size, mean, std, option)
    with session(server, store) as opened:
        _show(opened.encoders.add(source, name=name, **settings))


def list_encoders(store: o.Store = None, server: o.Server = None) -> None:
    """List the encoders."""
    with session(server, store) as opened:
        _show(*opened.encoders.list())


def default(name: Held, store: o.Store = None, server: o.Server = None) -> None:
    """Choose the encoder for training that names none; or none."""
    with session(server, store) as opened:
        opened.encoders.make_default(name)
        _show(*opened.encoders.list())


def remove(name: Held, store: o.Store = None, server: o.Server = None) -> None:
    """Remove an encoder. Models that were trained with it keep their own copy."""
    with session(server, store) as opened:
        print(f"Removed {opened.encoders.remove(name).name}.")


def convert(
    out: o.OutFile,
    source: Source = DEFAULT_SOURCE,
    name: Name = None,
    mpp: Mpp = None,
    size: Size = None,
    mean: Mean = None,
    std: Std = None,
    option: Arguments = None,
) -> None:
    """Write a file to add where there is no PyTorch or no network."""
    from secondread.client.encoders import Encoders

    Encoders.convert(source, out, name=name, **_settings(mpp, size, mean, std, option))
    print(printable(str(out)))


def _settings(
    mpp: float | None, size: int | None, mean: str | None, std: str | None, given: list[str] | None
) -> "EncoderOptions":
    pairs = [text.partition("=") for text in given or ()]
    options = {name: value for name, _, value in pairs if name and value}
    if len(options) < len(pairs):
        raise SecondreadError("Give each --option once, like --option init_values=1e-5.")
    try:
        shift, scale = ([*map(float, text.split(","))] if text else None for text in (mean, std))
    except ValueError:
        raise SecondreadError("Give --mean and --std like --mean 0.5,0.5,0.5.") from None
    return {"mpp": mpp, "size": size, "mean": shift, "std": scale, "options": options}


def _show(*encoders: "Encoder") -> None:
    def row(one: "Encoder") -> list[object]:
        reads = f"{one.side_px} px at {one.mpp:.3g} µm"
        weights = f"{one.size_bytes / 1e6:,.0f} MB, {one.weight_bits}-bit"
        return [one.name, one.source or "a folder", reads, weights, "default" * one.is_default]

    show_table([["encoder", "source", "reads", "weights", "state"], *map(row, encoders)])


ENCODER_COMMANDS = (add, list_encoders, default, remove, convert)
