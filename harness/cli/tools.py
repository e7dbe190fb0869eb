"""The commands that look at plugins and models, or hand them to lm-eval."""

from typing import Any

import click

from harness.cli import options
from harness.errors import HarnessError, InputError
from harness.plugin import ModelOptions
from harness.plugin.registry import Registry


@click.command("list")
def list_plugins() -> None:
    """Models, tasks, conditions and the other plugins, with where each comes from."""
    from tabulate import tabulate

    sections = []
    for kind, catalogue in vars(Registry()).items():
        offers = catalogue.offers.items()
        rows = [(name, offer.summary, origin) for name, all in offers for origin, offer in all]
        sections.append(tabulate(rows, [kind, "", "from"], disable_numparse=True))
    click.echo("\n\n".join(sections))


@click.command()
@options.MODEL
def check(model: str, model_args: dict[str, Any], dtype: str, device: str) -> None:
    """Hold the fast engine against the model's plain forward pass.

    It shows the rendered prompts, and exits with status 1 if a check fails. On a GPU it also
    measures how often a reply changes with its batch.
    """
    adapter = Registry().models[model].engine(ModelOptions(model_args, dtype, device)).adapter
    from harness.engine.check import PROMPTS, Checks, measure_noise

    for placement, prompt in PROMPTS.items():
        click.echo(f"With {placement} placement:\n  {adapter.render_chat(prompt)!r}")
    click.echo(f"In {adapter.model.dtype} on {adapter.model.device}:")
    checks, failed = Checks(adapter), []
    for verdict in checks.run():
        click.echo(f"  {'ok  ' if verdict.passed else 'FAIL'} {verdict.check}: {verdict.detail}")
        failed += [] if verdict.passed else [verdict.check]
    if failed:
        raise HarnessError(f"Failed: {', '.join(failed)}.")
    if adapter.model.device.type != "cpu":
        seen = measure_noise(checks.engine)
        click.echo(
            f"{seen.changed} of {seen.asked} replies change with their batch. "
            f"With 95% confidence the rate is under {seen.upper_bound:.1%}.\n"
            f"To allow for it: harness compare --noise {seen.rate:.3f}"
        )


@click.command("lm-eval", context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def lm_eval(arguments: tuple[str, ...]) -> None:
    """Run lm-eval, with `--model harness` for our adapters, steered or not."""
    try:
        from harness import bridge
    except ModuleNotFoundError as error:
        raise InputError(f"{error}. Install lm-eval: pip install lm-eval") from None
    bridge.run_command_line(arguments)


COMMANDS = [check, list_plugins, lm_eval]
