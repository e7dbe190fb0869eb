"""The `harness` command. Tables go to standard output, and all else to standard error."""

import atexit
import errno
import gc
import io
import logging
import os
import sys
from typing import Any

import click

from harness.cli import runs, tools
from harness.errors import HarnessError, InputError, UnfinishedError, one_line

log = logging.getLogger("harness")
RESUME = "Run the same command again to resume."


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        """Every failure that a user can mend is one line."""
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            command = (error.ctx or ctx).command_path
            message, status = f"{error.format_message()} See `{command} --help`.", 2
        except UnfinishedError as error:
            runs.show(error.result)
            message, status = str(error), 1
        except HarnessError as error:
            message, status = str(error), 2 if isinstance(error, InputError) else 1
        except KeyboardInterrupt:
            message, status = f"Interrupted. {RESUME}", 1
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            message, status = (
                f"The disk is full. Free some space. {RESUME}" if is_full else str(error),
                1,
            )
        click.echo(f"Error: {one_line(message)}", err=True)
        raise click.exceptions.Exit(status)


@click.group(
    cls=Commands,
    commands=[*runs.COMMANDS, *tools.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="vlm-harness")
def main() -> None:
    """Measure, locate and steer instruction-induced abstention in vision-language models.

    Start with `harness demo`.
    """
    # Collections while torch and transformers load, and again at exit, cost a short run seconds.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    leads = os.environ.get("RANK", "0") == "0"
    for package in ("harness", "harness_plugins", "harness_tasks"):
        logging.getLogger(package).handlers = [Messages()]
        logging.getLogger(package).setLevel(logging.INFO if leads else logging.WARNING)


class Messages(logging.Handler):
    """Writes above the progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        rank, message = os.environ.get("RANK", "0"), one_line(self.format(record))
        tqdm.write(message if rank == "0" else f"Rank {rank}: {message}", file=sys.stderr)
