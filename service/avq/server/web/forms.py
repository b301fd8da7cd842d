"""The API's messages and statuses as JSON, query strings and HTTP statuses."""

import json
from collections.abc import Iterable
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message

from avq.errors import LimitError, OptionError
from avq.server.api.gate import Failure
from avq_client.v1 import recognizer_pb2 as wire

# Live streams wait while JSON is read, and protobuf reads it in Python, one value at a time.
MAX_COMMAS = 2**18
MAX_LIST_ITEMS = 4096

HTTP_STATUSES = {
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "DEADLINE_EXCEEDED": 408,
    "RESOURCE_EXHAUSTED": 429,
    "INTERNAL": 500,
    "UNAVAILABLE": 503,
}
_OPTIONS = {
    name: field
    for field in wire.Options.DESCRIPTOR.fields
    for name in (field.name, field.json_name)
}


def from_json(kind: type[Message], text: str | bytes) -> Message:
    try:
        text = text if isinstance(text, str) else text.decode("utf-8-sig")
        if text.count(",") > MAX_COMMAS:
            raise LimitError(f"a request in JSON may hold at most {MAX_COMMAS} commas")
        fields = json.loads(text or "{}", object_hook=_with_short_lists)
    except (ValueError, RecursionError) as error:
        raise OptionError(f"the request is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise OptionError("the request must be a JSON object")
    return _filled(kind(), fields)


def file_request(audio: bytes, query: Iterable[tuple[str, str]]) -> wire.RecognizeFileRequest:
    """The query holds `channel` and the fields of `Options`."""
    options: dict[str, Any] = {}
    fields: dict[str, Any] = {"options": options}
    for name, value in query:
        if name == "channel":
            fields[name] = value
        elif name == "words":
            options.setdefault(name, []).append(value)
        elif name == "mode" and value.islower():
            options[name] = f"MODE_{value.upper()}"
        elif (field := _OPTIONS.get(name)) and field.type == field.TYPE_BOOL:
            options[name] = {"true": True, "false": False}.get(value, value)
        else:
            options[name] = value
    request = wire.RecognizeFileRequest(audio=audio)
    _filled(request, fields)
    return request


def to_json(message: Message) -> str:
    return json_format.MessageToJson(message, indent=None, ensure_ascii=False)


def failure_json(failure: Failure) -> str:
    return json.dumps({"error": failure._asdict()})


def _with_short_lists(fields: dict[str, Any]) -> dict[str, Any]:
    if any(isinstance(value, list) and len(value) > MAX_LIST_ITEMS for value in fields.values()):
        raise LimitError(f"a list in a request may hold at most {MAX_LIST_ITEMS} items")
    return fields


def _filled(message: Message, fields: dict[str, Any]) -> Message:
    try:
        return json_format.ParseDict(fields, message)
    except Exception as error:  # Besides ParseError, odd values raise all sorts.
        raise OptionError(f"the request is not valid: {' '.join(str(error).split())}") from None
