"""Commands for models."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from secondread.cli import options as o
from secondread.cli.display import session, show_table

if TYPE_CHECKING:
    from secondread.v1.models_pb2 import Model

ModelName = Annotated[str, Argument(help="A model file, a model's name or hash, or starter.")]


def list_models(store: o.Store = None, server: o.Server = None) -> None:
    """List the models."""
    with session(server, store) as opened:
        _show_models(*opened.models.list())


def show(
    model: Annotated[str, Argument(help="A file, name or hash; else the default.")] = "",
    store: o.Store = None,
    server: o.Server = None,
) -> None:
    """Show a model's card: its classes, cohort, sources and held-out figures."""
    with session(server, store) as opened:
        lines = opened.models.card(model)
    show_table(
        [[head * (not n), line] for head, texts in lines.items() for n, line in enumerate(texts)]
    )


def import_model(model: ModelName, store: o.Store = None, server: o.Server = None) -> None:
    """Add a model file."""
    with session(server, store) as opened:
        _show_models(opened.models.add(model))


def export(
    model: ModelName, out: o.OutFile, store: o.Store = None, server: o.Server = None
) -> None:
    """Write a model's file."""
    with session(server, store) as opened:
        opened.models.export(model, out)


def retire(model: ModelName, store: o.Store = None, server: o.Server = None) -> None:
    """Keep new jobs from using a model."""
    with session(server, store) as opened:
        _show_models(opened.models.retire(model))


def default(model: ModelName, store: o.Store = None, server: o.Server = None) -> None:
    """Choose the model for analyses that name none."""
    with session(server, store) as opened:
        _show_models(opened.models.make_default(model))


def _show_models(*models: "Model") -> None:
    from secondread.cards import date_of, state_of

    def row(model: "Model") -> list[object]:
        manifest = model.manifest
        method, classes = manifest.recipe.method, ", ".join(manifest.classes)
        return [model.sha256, manifest.name, date_of(manifest), method, classes, state_of(model)]

    show_table([["model", "name", "date", "method", "classes", "state"], *map(row, models)])


MODEL_COMMANDS = (list_models, show, import_model, export, retire, default)
