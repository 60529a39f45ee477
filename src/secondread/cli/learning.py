"""Commands that read a cohort."""

from typing import Annotated

from typer import Option

from secondread.cli import options as o
from secondread.cli.display import printable, session, show_lines, show_table


def train(
    cohort: o.Cohort,
    out: o.OutFile,
    name: Annotated[
        str | None, Option(help="What lists and results call it.", metavar="TEXT")
    ] = None,
    method: Annotated[str | None, Option(help=o.METHOD_HELP, metavar="NAME")] = None,
    preset: o.Preset = None,
    label: o.Label = "label",
    group: o.Group = None,
    positive: o.Positive = None,
    marks: o.Marks = None,
    segmenter: o.Segmenter = None,
    features: o.Features = None,
    encoder: o.Encoder = None,
    bank: o.Bank = None,
    size: o.Size = None,
    sample_px: o.SamplePx = None,
    regions: o.RegionSource = None,
    miss_rate: o.MissRate = None,
    false_alarm_rate: o.FalseAlarmRate = None,
    advisory: Annotated[bool, Option("--advisory", help="Give leanings, never decisions.")] = False,
    seed: o.Seed = None,
    mpp: o.Mpp = None,
    store: o.Store = None,
    server: o.Server = None,
    ray: o.Ray = None,
) -> None:
    """Train a model on your own cases."""
    from secondread.client.wording import model_lines

    with session(server, store, ray) as opened:
        model = opened.train(
            cohort,
            out,
            name=name,
            method=method,
            label=label,
            group=group,
            positive=positive or (),
            marks=marks or (),
            mpp=mpp,
            advisory=advisory,
            preset=preset,
            segmenter=segmenter,
            features=features,
            encoder=encoder,
            bank=bank,
            size=size,
            sample_px=sample_px,
            regions=regions,
            miss_rate=miss_rate,
            false_alarm_rate=false_alarm_rate,
            seed=seed,
        )
    show_lines([*model_lines(model), *model.manifest.notes, out])


def evaluate(
    cohort: o.Cohort,
    out: o.OutFolder,
    model: Annotated[
        list[str] | None, Option(help="A finished model. Repeat it to compare.", metavar="FILE")
    ] = None,
    method: Annotated[
        list[str] | None, Option(help=f"{o.METHOD_HELP} Repeat it to compare.", metavar="NAME")
    ] = None,
    by: Annotated[
        list[str] | None, Option(help="Report subgroups. Repeatable.", metavar="COLUMN")
    ] = None,
    folds: Annotated[int | None, Option(help="Outer folds of patients (5).", min=2)] = None,
    train_fraction: Annotated[
        float | None, Option(help="Random splits of patients, in place of folds.", metavar="SHARE")
    ] = None,
    repeats: Annotated[int | None, Option(help="Of the folds or splits.", min=1, max=100)] = None,
    preset: o.Preset = None,
    label: o.Label = "label",
    group: o.Group = None,
    positive: o.Positive = None,
    marks: o.Marks = None,
    segmenter: o.Segmenter = None,
    features: o.Features = None,
    encoder: o.Encoder = None,
    bank: o.Bank = None,
    size: o.Size = None,
    sample_px: o.SamplePx = None,
    regions: o.RegionSource = None,
    miss_rate: o.MissRate = None,
    false_alarm_rate: o.FalseAlarmRate = None,
    seed: o.Seed = None,
    mpp: o.Mpp = None,
    store: o.Store = None,
    server: o.Server = None,
    ray: o.Ray = None,
) -> None:
    """Measure or compare models, or methods, on unseen patients."""
    from secondread.client.wording import ABOUT_METRICS, metrics_rows

    with session(server, store, ray) as opened:
        found = opened.evaluate(
            cohort,
            out,
            model=model,
            method=method or (),
            label=label,
            group=group,
            positive=positive or (),
            marks=marks or (),
            mpp=mpp,
            by=by,
            folds=folds,
            train_fraction=train_fraction,
            repeats=repeats,
            preset=preset,
            segmenter=segmenter,
            features=features,
            encoder=encoder,
            bank=bank,
            size=size,
            sample_px=sample_px,
            regions=regions,
            miss_rate=miss_rate,
            false_alarm_rate=false_alarm_rate,
            seed=seed,
        )
    show_table(metrics_rows(found.by_name))
    print("\n".join(map(printable, [ABOUT_METRICS, *found.notes, str(out / "report.html")])))


def fit(
    cohort: o.Cohort,
    out: o.OutFile,
    bank: o.Bank = None,
    size: o.Size = None,
    seed: o.Seed = None,
    mpp: o.Mpp = None,
    store: o.Store = None,
    server: o.Server = None,
    ray: o.Ray = None,
) -> None:
    """Fit a codebook, of 4,000 textons unless --size says otherwise."""
    with session(server, store, ray) as opened:
        opened.textons.fit(cohort, out, bank=bank, size=size, seed=seed, mpp=mpp)
    print(printable(str(out)))
