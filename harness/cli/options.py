"""The options that several commands share. Some also take lm-eval's spelling."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from harness.options import StudyOptions, parse_args

Command = TypeVar("Command", bound=Callable[..., Any])
DEFAULTS = StudyOptions()


def option(*names: str, **settings: Any) -> Callable[[Command], Command]:
    """One that shows the Python call's default."""
    name = names[0].removeprefix("--").replace("-", "_")
    if default := getattr(DEFAULTS, name, None):
        settings.setdefault("default", default)
    return click.option(*names, name, show_default=True, **settings)


def together(*options: Any) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for one in reversed(options):
            command = one(command)
        return command

    return decorate


def pairs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    return parse_args(",".join(given))


def _limit(_: click.Context, __: click.Parameter, given: str) -> int | str:
    if given != "all" and not given.isdecimal():
        raise click.BadParameter(f"{given!r} is neither a whole number nor `all`.")
    return given if given == "all" else int(given)


HARDWARE = together(
    option(
        "--dtype",
        help="float32, bfloat16 or float16. `auto` is the checkpoint's on a GPU, and on a CPU "
        "bfloat16 where the hardware has it.",
    ),
    option("--device", help="cpu, cuda or cuda:N. A model too large for one GPU takes several."),
)
MODEL = together(
    option("--model", required=True, metavar="NAME", help="As `harness list` shows."),
    option(
        "--model-args",
        "--model_args",
        metavar="KEY=VALUE,...",
        multiple=True,
        callback=pairs,
        help="pretrained= (a Hub id or a folder), revision=, and processor settings such as "
        "do_image_splitting=false.",
    ),
    HARDWARE,
)
TASK = together(
    option(
        "--task",
        "--tasks",
        required=True,
        multiple=True,
        metavar="NAME|FILE,...",
        help="pope, gqa, vqav2, demo, or a CSV, TSV or JSON Lines file.",
    ),
    option(
        "--data",
        metavar="PATH",
        help="Official files in place of the Hub: a question file, its folder, or a parent with "
        "a folder for each task.",
    ),
    option("--hub-id", metavar="ID", help="A Hub data set to read in place of the task's own."),
)
OUTPUT = option(
    "--output",
    "--output_path",
    metavar="DIR",
    help="The folder to write; under reports/ unless given.",
)
DETECTOR = option("--detector", metavar="NAME", help="What counts as an abstention.")
GENERATION = together(
    option("--images", metavar="DIR", help="The photos, if they are not beside the questions."),
    option(
        "--limit", type=str, metavar="N|all", callback=_limit, help="Questions to sample a task."
    ),
    option("--seed", default=0, help="Of the sample, the splits and the controls."),
    option(
        "--placement",
        type=click.Choice(["user", "system"]),
        help="`system` makes every line but the question's the system message.",
    ),
    option("--max-new-tokens", help="The longest reply."),
    DETECTOR,
    option(
        "--engine",
        type=click.Choice(["shared", "plain"]),
        help="`plain` runs one request at a time through the model's own `generate`.",
    ),
    OUTPUT,
)
LAYER = option(
    "--layer",
    metavar="L",
    help="One, several (12,18 or 12-18) or all. By default the study's choice.",
)
STEERING = together(
    LAYER,
    click.option("--alpha", type=float, help="The strength; negative suppresses.  [default: -1]"),
    click.option("--intervention", metavar="NAME", help="add or ablate. By default the study's."),
)
STEER = option("--steer", metavar="FILE", help="A study's direction.safetensors, to steer with.")
