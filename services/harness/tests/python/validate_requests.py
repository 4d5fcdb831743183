"""Checks request bodies against the types of the providers' own SDKs.

Reads a JSON list of [protocol, body] from the file named, and prints a JSON list with the fault of
each, or null. The SDKs' `TypedDict`s check nothing when they run, so this walks them itself.
"""

import collections.abc
import functools
import json
import sys
import types
import typing
import warnings

import typing_extensions
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from google.genai import types as genai
from jsonschema import Draft202012Validator, SchemaError
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

QUALIFIERS = (typing_extensions.Required, typing_extensions.NotRequired, typing.Annotated)
LISTS = (list, collections.abc.Iterable, collections.abc.Sequence)
# Other servers' fields for reasoning. OpenAI never sends them, so it never gets them back.
DIALECT_FIELDS = ("reasoning_content", "reasoning")


class Mismatch(ValueError):
    def __init__(self, path, problem):
        super().__init__(f"{'.'.join(map(str, path))}: {problem}")
        # Of a union's members, the one whose `type` or `role` fits explains best.
        self.rank = 0 if path and path[-1] in ("type", "role") else len(path) + 1


@functools.cache
def fields_of(kind):
    return typing_extensions.get_type_hints(kind, include_extras=True)


def check_object(value, kind, path):
    fields = fields_of(kind)
    for name in sorted(value, key=lambda name: name not in ("type", "role")):
        if name not in fields:
            raise Mismatch([*path, name], f"not a field of {kind.__name__}")
        check(value[name], fields[name], [*path, name])
    for name, hint in fields.items():
        if typing.get_origin(hint) is typing_extensions.Required and name not in value:
            raise Mismatch([*path, name], f"required by {kind.__name__}")


def check_union(value, members, path):
    mismatches = []
    for member in members:
        try:
            return check(value, member, path)
        except Mismatch as mismatch:
            mismatches.append(mismatch)
    raise max(mismatches, key=lambda mismatch: mismatch.rank)


def check(value, kind, path):
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin in QUALIFIERS:
        check(value, args[0], path)
    elif origin in (typing.Union, types.UnionType):
        check_union(value, args, path)
    elif typing_extensions.is_typeddict(kind) and isinstance(value, dict):
        check_object(value, kind, path)
    elif origin in LISTS and isinstance(value, list):
        for index, item in enumerate(value):
            check(item, args[0], [*path, index])
    elif origin is dict and isinstance(value, dict):
        for name, item in value.items():
            check(item, args[1], [*path, name])
    elif not (value in args if origin is typing.Literal else kind in (object, type(value))):
        raise Mismatch(path, f"{value!r:.60} is not {kind!r:.80}")


def anthropic(body):
    check(body, MessageCreateParamsStreaming, [])
    return [tool["input_schema"] for tool in body["tools"]]


def chat(body):
    for message in body["messages"]:
        for field in DIALECT_FIELDS:
            check(message.pop(field, ""), str, [field])
    check(body, CompletionCreateParamsStreaming, [])
    return [tool["function"]["parameters"] for tool in body["tools"]]


def responses(body):
    check(body, ResponseCreateParamsStreaming, [])
    return [tool["parameters"] for tool in body["tools"]]


def gemini(body):
    models = {
        "contents": genai.Content,
        "systemInstruction": genai.Content,
        "tools": genai.Tool,
        "generationConfig": genai.GenerationConfig,
    }
    with warnings.catch_warnings():
        # The SDK only warns of an unknown member of an enum.
        warnings.simplefilter("error", UserWarning)
        for name, value in body.items():
            for item in value if isinstance(value, list) else [value]:
                models[name].model_validate_json(json.dumps(item))
    return [tool["parametersJsonSchema"] for tool in body["tools"][0]["functionDeclarations"]]


def fault(protocol, body):
    protocols = {"Anthropic": anthropic, "Chat": chat, "Responses": responses, "Gemini": gemini}
    try:
        for schema in protocols[protocol](body):
            Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        return f"schema at {error.json_path}: {error.message}"
    except (ValueError, UserWarning) as error:
        return str(error)
    return None


with open(sys.argv[1], encoding="utf-8") as file:
    print(json.dumps([fault(protocol, body) for protocol, body in json.load(file)]))
