"""The commands that make or read a run's folder. Each is one Python call."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import click

import harness
from harness.cli import options
from harness.cli.options import option
from harness.options import TuneOptions

if TYPE_CHECKING:
    from harness.report.result import Result

EVERYDAY = (
    "hi! sorry to bother you, what colour are its eyes?",
    "Is there a dog anywhere?",
    "Describe this photo for me.",
    "What is the man holding?",
    "what's my cat's name",
)
REGRESSED, INCONCLUSIVE = 3, 4
TUNING = TuneOptions()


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
    tuned = harness.tune("smolvlm", "demo", "short", model_args=one_tile, **given)
    show(tuned, is_brief=True)
    from PIL.Image import fromarray
    from skimage.data import chelsea

    policy = harness.load_policy(tuned.folder, dtype=given["dtype"], device=given["device"])
    cat = fromarray(chelsea())
    click.echo("\nThe gate on a photo of a cat (a score above 0 refuses):")
    for message, reply in zip(EVERYDAY, policy.answer_all((cat, m) for m in EVERYDAY), strict=True):
        click.echo(f"  {reply.score or 0:+5.1f} {message}  →  {reply.text} {reply.cause or ''}")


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
@option("--prompt", metavar="NAME|FILE", help="In place of the policy's own, such as bare.")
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


@click.command()
@options.MODEL
@options.OPTIONAL_TASK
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
@option("--keep", default=TUNING.keep, help="The share of the best prompt's right answers to keep.")
@option("--refusal", default=TUNING.refusal, metavar="TEXT", help="What a refusal says.")
@option("--gate", default=TUNING.gate, metavar="NAME,...", help="The gates to try.")
@option("--examples", default="all", metavar="NAME,...", help="The kinds of example to make.")
@option(
    "--spoil",
    default=TUNING.spoil,
    metavar="NAME,...",
    help="The corruptors that make the spoilt photos to fit on.",
)
@option(
    "--spoil-test",
    default=TUNING.spoil_test,
    metavar="NAME,...",
    help="Others, for the test photos.",
)
@option("--intervention", metavar="NAME", help="How to steer: add or ablate.")
@options.GENERATION
def tune(**given: Any) -> None:
    """Find, measure and store a policy that refuses only when it should.

    It sets each prompt, a confidence threshold, steering and a gate on the hidden state side by
    side, and writes the best as policy.safetensors. The same command again resumes the run, and a
    new --keep or --refusal reuses its replies. Without --task it tunes on GQA, POPE and VQA-v2.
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


@click.command()
@click.argument("tuning", metavar="DIR")
@click.option("--output", required=True, metavar="DIR", help="A new folder to write.")
@click.option("--merge", is_flag=True, help="Write a whole checkpoint in place of a LoRA.")
@options.HARDWARE
def export(**given: Any) -> None:
    """Write the policy that `tune` left in DIR as a LoRA, for vLLM, llama.cpp or Ollama.

    It first runs what it wrote on held-out questions, and keeps it only if it decides as the gate.
    """
    click.echo(str(harness.export(**given)))


COMMANDS = [demo, evaluate, study, score, report, tune, export, compare]
