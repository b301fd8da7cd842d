"""Manage the profiles on a server.

A profile is what the server has learned of one speaker, with any words of its own.
"""

import argparse
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from avq.cli.arguments import add_json
from avq.cli.terminal import note, show_json, show_table, warn
from avq.errors import AvqError, OptionError
from avq_client.arguments import add_connection_arguments, connection_settings

if TYPE_CHECKING:
    from avq_client import Client


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def add(name: str, act: object, summary: str) -> argparse.ArgumentParser:
        action = actions.add_parser(name, help=summary, description=summary)
        action.set_defaults(act=act)
        if name != "list":
            action.add_argument("profile", metavar="NAME")
        add_connection_arguments(action)
        return action

    add_json(add("list", _list, "show your profiles"))
    add("reset", _reset, "forget what a profile has learned, and keep its own words")
    add("delete", _delete, "remove a profile, with its own words")
    export = add("export", _export, "save the served model, with a profile applied, as a model")
    export.add_argument("-o", "--output", type=Path, metavar="M", required=True)
    backup = add("backup", _backup, "save all of a profile, with what it remembers")
    backup.add_argument("-o", "--output", type=Path, metavar="FILE", required=True)
    restore = add("import", _import, "start a profile from a backup or an exported model")
    restore.add_argument("file", type=Path, metavar="FILE")
    enroll = add("enroll", _enroll, "add a word to a profile, from takes, spelling or phonemes")
    enroll.add_argument("word", metavar="WORD")
    enroll.add_argument("audio", type=Path, nargs="*", metavar="AUDIO")
    enroll.add_argument("--text", action="store_true", help="make WORD from its English spelling")
    enroll.add_argument("--phonemes", default="", metavar="P", help='such as "F UH N F"')
    correct = add("correct", _correct, "teach a profile that a recording holds a given word")
    correct.add_argument("word", metavar="WORD")
    correct.add_argument("audio", type=Path, metavar="AUDIO")


def run(args: argparse.Namespace) -> None:
    from avq_client import Client, ClientError

    try:
        with Client(**connection_settings(args)) as client:
            args.act(client, args)
    except ClientError as error:
        raise AvqError(str(error)) from error


def _list(client: "Client", args: argparse.Namespace) -> None:
    profiles = client.list_profiles()
    if args.json:
        for p in profiles:
            facts = {"name": p.name, "words": list(p.words), "utterances": p.utterances}
            show_json({**facts, "updated_at": p.updated_at, "problem": p.problem})
        return
    if not profiles:
        note("no profiles yet: `avq-mic --adapt --profile NAME` starts one")
        return
    show_table(
        ("profile", "utterances", "updated", "own words"),
        (
            (p.name, p.utterances, _local_time(p.updated_at), ", ".join(p.words) or "-")
            for p in profiles
        ),
    )
    for profile in profiles:
        if profile.problem:
            warn(f"{profile.name}: {profile.problem}")


def _reset(client: "Client", args: argparse.Namespace) -> None:
    client.reset_profile(args.profile)
    note(f"reset {args.profile}")


def _delete(client: "Client", args: argparse.Namespace) -> None:
    client.delete_profile(args.profile)
    note(f"deleted {args.profile}")


def _export(client: "Client", args: argparse.Namespace) -> None:
    from avq.model.editing import check_destination
    from avq.model.file import write_model

    check_destination(args.output)
    write_model(client.export_profile(args.profile), args.output)
    note(f"saved {args.profile} as {args.output}")


def _backup(client: "Client", args: argparse.Namespace) -> None:
    from avq.model.editing import check_destination
    from avq.model.file import write_model

    check_destination(args.output)
    data = client.backup_profile(args.profile)
    args.output.touch(0o600)  # It describes a person's voice, and what they said.
    write_model(data, args.output)
    note(f"saved {args.profile} in {args.output}")


def _import(client: "Client", args: argparse.Namespace) -> None:
    client.import_profile(args.profile, args.file.read_bytes())
    note(f"started {args.profile} from {args.file}")


def _enroll(client: "Client", args: argparse.Namespace) -> None:
    if bool(args.audio) == (args.text or bool(args.phonemes)):
        raise OptionError("give either AUDIO files, or --text or --phonemes")
    takes = [path.read_bytes() for path in args.audio]
    for warning in client.enroll_word(args.profile, args.word, takes, args.phonemes.split()):
        warn(warning)
    note(f"enrolled {args.word} in {args.profile}")


def _correct(client: "Client", args: argparse.Namespace) -> None:
    client.correct_profile(args.profile, args.word, args.audio.read_bytes())
    note(f"{args.profile} has learned from {args.audio}")


def _local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().strftime("%Y-%m-%d %H:%M")
