"""The reference of commands, from their help. Typer's own classes of commands and options are private."""

from collections.abc import Iterator
from enum import EnumType
from typing import Any, get_args, get_type_hints

from typer.main import get_command

from mrclab.cli import app
from scripts.reference.markdown import document, prose, table


def page() -> str:
    commands = dict(_leaves("mrclab", get_command(app)))
    parts = [
        "`mrclab COMMAND --help` prints the same, and `mrclab --version` the version. "
        "In a clone, `scripts/run` stands for `mrclab`.",
        table(
            ("Command", "Does"),
            (
                (f"[`{name}`](#{name.replace(' ', '-')})", command.help.split("\n\n")[0])
                for name, command in commands.items()
            ),
        ),
    ]
    first_with: dict[str, str] = {}
    for name, command in commands.items():
        shown = [each for each in command.params if not getattr(each, "hidden", False)]
        hints = get_type_hints(command.callback)
        arguments = [_name(each) for each in shown if each.param_type_name == "argument"]
        options = table(("Option", "Default", "Meaning"), (_row(each, hints[each.name]) for each in shown))
        if options and (first := first_with.setdefault(options, name)) != name:
            options = f"It has the options of [`{first}`](#{first.replace(' ', '-')})."
        usage = "    " + " ".join([name, *arguments])
        parts += [f"## {name}", usage, prose(command.help), options, prose(command.epilog)]
    return document("Commands", "the help in `testbench/mrclab/cli`", parts)


def _leaves(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, child in sorted(getattr(command, "commands", {}).items()):
        yield from _leaves(f"{name} {word}", child)


def _name(argument: Any) -> str:
    return str(argument.metavar or argument.name.upper())


def _row(parameter: Any, hint: Any) -> tuple[str, str, str]:
    if parameter.param_type_name == "argument":
        names = f"`{_name(parameter)}`"
    else:
        names = ", ".join(f"`{each}`" for each in parameter.opts)
    meaning = parameter.help
    kinds: list[Any] = [each for each in (hint, *get_args(hint)) if isinstance(each, EnumType)]
    if choices := [str(each) for kind in kinds for each in kind]:
        if ", ".join(choices) not in meaning:
            meaning += f" Values: {', '.join(f'`{each}`' for each in choices)}."
    elif parameter.param_type_name == "option" and parameter.metavar:
        names = f"{names[:-1]} {parameter.metavar}`"
    if isinstance(default := parameter.show_default, bool | None):
        default = "" if parameter.default is None or parameter.default is False else f"`{parameter.default}`"
    return names, "required" if parameter.required else default, meaning
