"""`awoe serve` answers with predictions over HTTP."""

from contextlib import ExitStack
from pathlib import Path
from threading import Thread
from typing import Annotated

from cyclopts import Parameter, validators

from awoe.core.errors import UserError
from awoe.pipeline.cli.kafka_options import KafkaOptions

LEAST_TOKEN_LETTERS = 16


def serve(
    file: Path | None = None,
    /,
    *,
    group: str | None = None,
    state_topic: str | None = None,
    host: str = "127.0.0.1",
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65_535))] = 8080,
    token_file: Path | None = None,
    no_token: bool = False,
    kafka: KafkaOptions = KafkaOptions(),
) -> None:
    """Answer POST /predict as a group's worker would now, or from a model file. It never learns.

    Parameters
    ----------
    file
        A model file. Without one, the group is followed, and is not disturbed.
    group
        The group to follow (default: awoe).
    state_topic
        Where its models are (default: GROUP.state).
    host
        The address to listen on. Any but loopback needs --token-file or --no-token.
    port
        The port to listen on.
    token_file
        A file with the token that requests must send as `Authorization: Bearer TOKEN`.
    no_token
        Answer whoever reaches the address.
    """
    from awoe.pipeline.http.server import listen, serve_until_signalled

    if file and (group or state_topic):
        raise UserError("give a model file or --group, not both")
    if token_file and no_token:
        raise UserError("give --token-file or --no-token, not both")
    token = _read_token(token_file) if token_file else None
    listener = listen(host, port, bool(token) or no_token, "predictions", "--host or --port")
    with listener, ExitStack() as following:
        from awoe.pipeline.http.predict import serve_app
        from awoe.pipeline.serve.follower import Follower
        from awoe.pipeline.serve.models import Models

        models = Models.of_file(file) if file else Models()
        if not file:
            group = group or "awoe"
            follower = Follower(kafka.connect(), group, state_topic or f"{group}.state", models)
            (thread := Thread(target=follower.run, daemon=True)).start()
            following.callback(thread.join, 2)  # A thread that is still compiling or waiting is left behind.
            following.callback(follower.stopping.set)
        serve_until_signalled(serve_app(models, token), listener)


def _read_token(path: Path) -> bytes:
    try:
        words = path.read_bytes().split()
    except OSError as error:
        raise UserError(f"cannot read the token file {path}: {error.strerror}") from None
    if len(words) != 1 or len(words[0]) < LEAST_TOKEN_LETTERS:
        raise UserError(f"the token file {path} must hold one word of at least {LEAST_TOKEN_LETTERS} letters")
    return words[0]
