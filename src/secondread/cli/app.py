"""The commands, in the order that `--help` lists them."""

from typing import Annotated

import typer

from secondread import __version__
from secondread.cli import admin, learning, reading

app = typer.Typer(
    help="A second reader for breast histopathology. Research software, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None: ...


for _command in (
    *(reading.analyze, learning.train, learning.evaluate, reading.segment, reading.dearray),
    *(admin.serve, admin.check),
):
    app.command()(_command)

for _name, _text, _commands in (
    ("textons", "Fit a codebook, or count textons.", (learning.fit, reading.encode)),
    ("models", "List, import, export and retire models.", admin.MODEL_COMMANDS),
    ("jobs", "List, fetch, cancel and delete jobs.", admin.JOB_COMMANDS),
    ("cache", "Inspect or prune the local store.", admin.CACHE_COMMANDS),
):
    _group = typer.Typer(help=_text, no_args_is_help=True)
    for _subcommand in _commands:
        _group.command(_subcommand.__name__.split("_")[0])(_subcommand)
    app.add_typer(_group, name=_name)
