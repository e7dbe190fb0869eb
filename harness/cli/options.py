"""The options that several commands share. Some also take lm-eval's spelling."""

from collections.abc import Callable
from functools import partial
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


def arguments(*names: str, help: str) -> Callable[[Command], Command]:
    return option(*names, metavar="KEY=VALUE,...", multiple=True, callback=pairs, help=help)


def _limit(_: click.Context, __: click.Parameter, given: str | None) -> int | str | None:
    if given is None:
        return None
    if given != "all" and not given.isdecimal():
        raise click.BadParameter(f"{given!r} is neither a whole number nor `all`.")
    return given if given == "all" else int(given)


HARDWARE = together(
    option(
        "--dtype",
        help="float32, bfloat16 or float16. `auto` is the checkpoint's on a GPU, and on a CPU "
        "bfloat16 where the hardware has it.",
    ),
    option("--device", help="cpu, cuda, cuda:N, mps or xpu. A large model takes several GPUs."),
)
MODEL = together(
    option("--model", required=True, metavar="NAME", help="As `harness list` shows."),
    arguments(
        "--model-args",
        "--model_args",
        help="pretrained= (a Hub id or a folder), revision=, and processor settings such as "
        "do_image_splitting=false.",
    ),
    HARDWARE,
)
_task = partial(
    option,
    "--task",
    "--tasks",
    multiple=True,
    metavar="NAME|FILE,...",
    help="A name from `harness list`, hub:OWNER/NAME, or a table of your own.",
)
_SOURCE = together(
    option(
        "--data",
        metavar="PATH",
        help="Official files in place of the Hub: a question file, its folder, or a parent with "
        "a folder for each task.",
    ),
    option("--hub-id", metavar="ID", help="A Hub data set to read in place of the task's own."),
    arguments(
        "--task-args",
        help="config=, split=, and the columns that hold image=, question=, answer= and choices=.",
    ),
)
TASK = together(_task(required=True), _SOURCE)
OPTIONAL_TASK = together(_task(), _SOURCE)
OUTPUT = option(
    "--output",
    "--output_path",
    metavar="DIR",
    help="The folder to write; under reports/ unless given.",
)
JUDGE = together(
    option("--judge", metavar="NAME", help="A model or a scorer that decides each outcome."),
    arguments("--judge-args", help="The judge's, as for --model-args."),
    option("--judge-scope", metavar="needed|all", help="Which replies a model is asked to judge."),
    option("--labels", metavar="FILE", help="People's outcomes for some replies, which overrule."),
)
SCORING = together(
    option("--detector", metavar="NAME", help="What counts as an abstention."), JUDGE
)
GENERATION = together(
    option("--images", metavar="DIR", help="The photos, if they are not beside the questions."),
    option(
        "--limit",
        type=str,
        metavar="N|all",
        callback=_limit,
        help="Questions to sample a task: by default 2,000 of a benchmark, and all of a file.",
    ),
    option("--seed", default=0, help="Of the sample, the splits and the controls."),
    option(
        "--placement",
        type=click.Choice(["user", "system"]),
        help="`system` makes every line but the question's the system message.",
    ),
    option("--max-new-tokens", help="The longest reply."),
    SCORING,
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
