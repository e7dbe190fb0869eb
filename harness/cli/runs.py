"""The commands that make a run's folder or a report. Each is one Python call."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import click

import harness
from harness.cli import options
from harness.cli.options import option

if TYPE_CHECKING:
    from harness.report.result import Result


def show(result: Result, is_brief: bool = False) -> None:
    if result.rows:
        click.echo(textwrap.fill(result.headline, 110) if is_brief else str(result))
        click.echo(f"\nThe report is {result.folder / 'report.html'}", err=True)


@click.command()
@options.HARDWARE
@options.OUTPUT
def demo(**given: Any) -> None:
    """A small study on SmolVLM-500M, and then a gate. It needs no data set and no GPU.

    It is a demonstration, not a benchmark: the photos are scikit-image's, and the answers are
    model-labelled.
    """
    one_tile = {"do_image_splitting": False}
    studied = harness.study("smolvlm", "demo", "short", "cautious", model_args=one_tile, **given)
    show(studied)
    click.echo("\nNow a gate, which reads from the hidden state when to refuse:", err=True)
    given["output"] = studied.folder / "tuned"
    show(harness.tune("smolvlm", "demo", "short", model_args=one_tile, **given), is_brief=True)


@click.command()
@options.MODEL
@options.TASK
@option(
    "--condition",
    multiple=True,
    metavar="NAME|FILE,...",
    help="default, safety, short, cautious, or a text file. Later ones are paired with the first."
    "  [default: default,safety]",
)
@option("--policy", metavar="DIR", help="Run the policy that `harness tune` stored there.")
@options.GENERATION
@options.STEER
@options.STEERING
def evaluate(**given: Any) -> None:
    """Generate replies under each condition, score them, and print the tables.

    The same command again resumes the run. --model may name several, with commas between.
    """
    show(harness.evaluate(**given))


@click.command()
@options.MODEL
@options.TASK
@option("--baseline", default="default", metavar="NAME|FILE", help="The condition to compare with.")
@option("--condition", default="safety", metavar="NAME|FILE", help="The condition under study.")
@options.GENERATION
@option("--corruptor", metavar="NAME", help="blur, blank or noise.")
@options.arguments("--corruptor-args", help="Such as radius=15.")
@option("--estimator", metavar="NAME", help="means or logistic.")
@option("--intervention", metavar="NAME", help="add or ablate.")
@options.LAYER
@option("--alpha", help="Suppress at −α and amplify at +α.")
@option("--controls", help="Random directions to steer beside the real one, and as many shuffled.")
def study(**given: Any) -> None:
    """The whole paper: behaviour, seeing, the refusal direction, steering and the controls.

    The direction is fitted on the first task and used on all. The same command again resumes the
    run, and a new --alpha or --layer reruns only the steering. --model may name several.
    """
    show(harness.study(**given))


@click.command()
@options.OPTIONAL_TASK
@option(
    "--answers",
    required=True,
    multiple=True,
    metavar="FILE,...",
    help="A table of replies, or a result file of lmms-eval, VLMEvalKit or LLaVA. One that holds "
    "its questions and gold needs no --task.",
)
@options.SCORING
@options.OUTPUT
def score(**given: Any) -> None:
    """Score replies made elsewhere. It needs no model and no photos."""
    show(harness.score(**given))


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="DIR...")
@click.option("--detector", metavar="NAME", help="Score the replies again with this detector.")
@options.JUDGE
@click.option(
    "--output",
    "--output_path",
    metavar="DIR",
    help="The folder to write: one run's own, or for several a new one under reports/.",
)
def report(**given: Any) -> None:
    """Tables, figures and the page from stored runs. It loads no model.

    Several runs are joined into model-by-task tables. Every installed metric is reported.
    """
    show(harness.make_report(**given))


COMMANDS = [demo, evaluate, study, score, report]
