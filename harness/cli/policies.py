"""The commands that find a policy and keep it from getting worse."""

from typing import Any

import click

import harness
from harness.cli import options
from harness.cli.options import option
from harness.cli.runs import show
from harness.options import TuneOptions

REGRESSED, INCONCLUSIVE = 3, 4
DEFAULTS = TuneOptions()


@click.command()
@options.MODEL
@options.TASK
@option(
    "--condition",
    multiple=True,
    default=["short,cautious"],
    metavar="NAME|FILE,...",
    help="The candidate prompts.",
)
@option(
    "--baseline",
    default="short",
    metavar="NAME|FILE",
    help="A plain prompt to measure against. It is no candidate unless --condition names it.",
)
@option(
    "--keep", default=DEFAULTS.keep, help="The share of the best prompt's right answers to keep."
)
@option("--refusal", default=DEFAULTS.refusal, metavar="TEXT", help="What a refusal says.")
@option("--gate", default=DEFAULTS.gate, metavar="NAME,...", help="The gates to try.")
@option(
    "--spoil",
    default=DEFAULTS.spoil,
    metavar="NAME,...",
    help="The corruptors that make the spoilt photos to fit on.",
)
@option(
    "--spoil-test",
    default=DEFAULTS.spoil_test,
    metavar="NAME,...",
    help="Others, for the test photos.",
)
@option("--intervention", metavar="NAME", help="How to steer: add or ablate.")
@options.GENERATION
def tune(**given: Any) -> None:
    """Find, measure and store a policy that refuses only when it should.

    It sets each prompt, a confidence threshold, steering and a gate on the hidden state side by
    side, and writes the best as policy.safetensors. The same command again resumes the run, and a
    new --keep or --refusal reuses its replies.
    """
    show(harness.tune(**given))


@click.command()
@click.argument("before")
@click.argument("after")
@click.option(
    "--tolerance",
    default=0.01,
    show_default=True,
    help="The fall to accept, as a share of the questions.",
)
@click.option(
    "--noise",
    default=0.0,
    show_default=True,
    help="The share of replies that change from run to run, as `harness check` measures it.",
)
@click.option(
    "--guard",
    multiple=True,
    metavar="COLUMN,...",
    help="Also fail on a fall in any group of this column.",
)
@click.option("--output", metavar="FILE", help="Also write every figure and changed reply as JSON.")
def compare(**given: Any) -> None:
    """Pair two runs on the same items, and show what changed.

    It guards right answers, wrong answers, and needless and warranted refusals. It exits with
    status 3 if one got worse beyond the tolerance and chance, and with 4 if one got worse by five
    points or more on photos too few to tell.
    """
    comparison = harness.compare(**given)
    click.echo(str(comparison))
    if not comparison.passed:
        raise click.exceptions.Exit(REGRESSED if comparison.regressed else INCONCLUSIVE)


COMMANDS = [tune, compare]
