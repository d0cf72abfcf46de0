"""The `awoe` command: finds the subcommand, and turns whatever ends it into a line and an exit status."""

import io
import logging
import os
import re
import signal
import sys
from typing import Annotated

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError
from cyclopts.config import Env

from awoe.core.errors import UserError
from awoe.pipeline import __version__
from awoe.pipeline.monitoring.logs import LogFormat, configure_logs

log = logging.getLogger(__name__)

# Each is the function `pipeline.cli.<name>:<name>`, imported only when it runs.
COMMANDS = {
    "demo": "Stream three data sets through Kafka into a worker, and watch it learn.",
    "produce": "Send a generator's, a data set's or a file's records to a topic.",
    "worker": "Predict the records of topics, and learn from their labels.",
    "serve": "Answer predictions over HTTP, from a running group or a model file.",
    "evaluate": "Score learners on a generator, a data set or a file, without Kafka.",
    "reproduce": "Write the paper's tables and figures as a report.",
    "inspect": "Show what a group's models or a model file have learnt, or save them.",
    "status": "Say how a group is, and what to do about each problem.",
    "compare": "Score a group and its challengers on the same records.",
    "set": "Change a running group's threshold, explanations, timeout or limits.",
    "pause": "Stop a running group's learning, and let it predict on.",
    "resume": "Let a paused group learn again.",
    "restore": "Put a checkpoint's, a file's or a challenger's models into a running group.",
    "reset": "Replace a stopped group's models, or move its offsets.",
    "topics": "Print the topics, settings and ACLs that a worker needs.",
}
READ_THE_ENVIRONMENT = ("produce", "worker", "serve", "topics")
USER_ERROR, WRONG_OPTION, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141
# Kubernetes gives each pod these for every Service. One called `awoe` would set --port to `tcp://...`.
_OF_A_SERVICE = re.compile(r"AWOE(_\w+)?_(SERVICE_(HOST|PORT)|PORT_\d+_|PORT=(tcp|udp|sctp)://)")

app = App(
    name="awoe",
    help="Predict a Kafka stream while learning from it.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    print_error=False,
    exit_on_error=False,
    suppress_keyboard_interrupt=False,
)
for name, summary in COMMANDS.items():
    config = Env("AWOE_", command=False) if name in READ_THE_ENVIRONMENT else None
    app.command(f"awoe.pipeline.cli.{name}:{name}", help=summary, config=config)


@app.meta.default
def run_command(
    *tokens: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
    log_format: Annotated[
        LogFormat, Parameter(env_var="AWOE_LOG_FORMAT", help="How logs on standard error are written.")
    ] = "text",
) -> object:
    configure_logs(log_format)
    return app(tokens)


def run(arguments: list[str]) -> int:
    """Returns the exit status of a command line. A command may return its own."""
    configure_logs("text")
    for variable in [name for name, value in os.environ.items() if _OF_A_SERVICE.match(f"{name}={value}")]:
        del os.environ[variable]
    try:
        status = app.meta(arguments)
        sys.stdout.flush()
    except CycloptsError as error:
        log.error("%s", _describe(error, arguments))
        return WRONG_OPTION
    except UserError as error:
        log.error("%s", error)
        return USER_ERROR
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # `awoe ... | head`: Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except Exception:
        log.exception("awoe failed unexpectedly; please report this")
        return USER_ERROR
    return status if isinstance(status, int) else 0


def _describe(error: CycloptsError, arguments: list[str]) -> str:
    has_settings = any(argument.startswith(("-X", "--kafka-setting")) for argument in arguments)
    if has_settings and isinstance(error, UnusedCliTokensError):
        return "words are left over (not shown, in case one is a secret): write each -X NAME=VALUE"
    return " ".join(str(error).split())


def main() -> None:
    # A container's first process ignores SIGTERM unless it has a handler. This one unwinds as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack the letters of users' text.
    sys.exit(run(sys.argv[1:]))
