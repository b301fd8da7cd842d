"""Serve spoken-command recognition over gRPC and, if asked, HTTP and WebSocket."""

import gc
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from avq.cli.terminal import guarded
from avq.server.core.settings import Settings

_FILE = click.Path(path_type=Path, readable=False)


def _option(flag: str, description: str, **details: Any) -> Callable[[Any], Any]:
    """An option wins over its AVQ_ variable, and that over the default."""
    name = flag.removeprefix("--").replace("-", "_")
    default = getattr(Settings, name)
    return click.option(
        flag,
        default=None if default == () else default,
        envvar=f"AVQ_{name.upper()}",
        show_default=bool(default),
        show_envvar=True,
        help=description,
        **details,
    )


@click.command(
    help=__doc__,
    epilog="SIGHUP reads the model, the grammars and the tokens again. SIGTERM delivers pending "
    "words, saves profiles and exits.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@_option("--model", "The model file, if not the shipped one.", type=_FILE, metavar="M")
@_option(
    "--grammar",
    "Hear this grammar's sentences by default. Repeat it for more, which callers name.",
    type=_FILE,
    multiple=True,
    metavar="G",
)
@_option("--host", "The address to listen on.", metavar="HOST")
@_option("--port", "The gRPC port. 0 takes a free one.", metavar="PORT")
@_option("--http-port", "Also serve HTTP, WebSocket and the console.", type=int, metavar="PORT")
@_option(
    "--allow-origin",
    "Let this site's pages use the web port, as in https://example.com. May be repeated.",
    multiple=True,
    metavar="ORIGIN",
)
@_option(
    "--allow-host",
    "Answer on the web port under this host name too. May be repeated.",
    multiple=True,
    metavar="NAME",
)
@_option("--metrics-host", "The address for metrics, if not --host.", metavar="HOST")
@_option("--metrics-port", "The port for metrics.", metavar="PORT")
@_option("--health-port", "Also serve health alone, without TLS.", type=int, metavar="PORT")
@_option("--workers", "Processes, one for each core.", metavar="N")
@_option("--max-streams", "Open streams a worker.", metavar="N")
@_option("--idle-seconds", "End a stream that stalls this long.", metavar="S")
@_option("--profiles", "sqlite:///FILE or redis://HOST, if not the user's own file.", metavar="URL")
@_option("--wyoming", "Also serve Home Assistant, as on tcp://127.0.0.1:10300.", metavar="URI")
@_option(
    "--wake-words",
    "The words that Home Assistant may wake on, with commas between them.",
    type=str,
    callback=lambda _, __, text: tuple(filter(None, map(str.strip, (text or "").split(",")))),
    metavar="W,W",
)
@_option("--no-second-look", "Judge by the encoder alone: quicker, with more errors.", is_flag=True)
@_option("--access-log", "Log a line for each call: its id, owner and status.", is_flag=True)
@_option("--log-format", "Of lines on stderr.", type=click.Choice(["text", "json"]))
@_option(
    "--log-level", "The least to log.", type=click.Choice(["debug", "info", "warning", "error"])
)
@_option("--tls-cert", "The server's certificate chain.", type=_FILE, metavar="PEM")
@_option("--tls-key", "Its private key.", type=_FILE, metavar="PEM")
@_option("--tls-client-ca", "Require client certificates from it.", type=_FILE, metavar="PEM")
@_option("--tokens", "Require a token. Its lines are OWNER TOKEN.", type=_FILE, metavar="FILE")
@_option("--insecure", "Listen beyond loopback without TLS and authentication.", is_flag=True)
def _command() -> None:
    """Only its options are used."""


def main(arguments: list[str] | None = None) -> int:
    try:
        return guarded(
            lambda: _serve(read_settings(sys.argv[1:] if arguments is None else arguments))
        )
    except click.UsageError as error:
        error.show()
        return error.exit_code
    except click.exceptions.Exit as shown_help:
        return shown_help.exit_code


def read_settings(arguments: list[str]) -> Settings:
    return Settings(**_command.make_context("avq-serve", arguments).params)


def _serve(settings: Settings) -> None:
    # Each worker has one core, so more threads would only spin. This must precede NumPy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Until there is something to reload.
    gc.set_threshold(100_000)  # Collecting would take a fifth of the time to import numba.
    from avq.server.process.main import serve

    serve(settings)
