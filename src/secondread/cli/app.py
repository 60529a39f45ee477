"""The commands, in the order that `--help` lists them."""

from collections import Counter
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from secondread import __version__
from secondread.cli import (
    admin,
    cases,
    connector,
    desk,
    encoders,
    learning,
    models,
    reading,
    research,
)


class _Command(TyperCommand):
    """Refuses an option that takes one value and was given several. Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if (
                times > 1
                and isinstance(option, TyperOption)
                and not (option.multiple or option.is_flag)
            ):
                ctx.fail(
                    f"{option.opts[0]} was given {times} times, and takes one value. Keep one."
                )
        return super().parse_args(ctx, args)


def _refuse_repeats(group: typer.Typer) -> None:
    for command in group.registered_commands:
        command.cls = _Command
    for inner in group.registered_groups:
        _refuse_repeats(inner.typer_instance or typer.Typer())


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
    *(research.calibrate, research.features, research.suggest, research.similar),
    *(desk.desk, connector.connector, admin.serve, admin.check),
):
    app.command()(_command)

for _name, _text, _commands in (
    ("textons", "Fit a codebook, or count textons.", (learning.fit, reading.encode)),
    ("models", "List, show, import, export and retire models.", models.MODEL_COMMANDS),
    ("encoders", "Add, list and remove pretrained encoders.", encoders.ENCODER_COMMANDS),
    ("jobs", "List, fetch, cancel and delete jobs.", admin.JOB_COMMANDS),
    ("cache", "Inspect or prune the local store.", admin.CACHE_COMMANDS),
):
    _group = typer.Typer(help=_text, no_args_is_help=True)
    for _subcommand in _commands:
        _group.command(_subcommand.__name__.split("_")[0])(_subcommand)
    app.add_typer(_group, name=_name)
app.add_typer(cases.app, name="cases")
_refuse_repeats(app)
