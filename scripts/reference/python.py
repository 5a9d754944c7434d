"""The reference of the Python API, from the source's signatures and docstrings."""

import ast
import inspect
import sys
from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from importlib import import_module
from typing import Any

from mrclab.docstrings import field_docs
from scripts.reference.markdown import document, prose

API = {
    "mrclab": "",
    "mrclab.studies.stored.study": "Study",
    "mrclab.cluster": "Cluster",
    "mrc_host.verbs": "",
    "mrc_host.control": "",
    "mrc_host.addressing": "Endpoint PortMacs CodePoints Ev EvFormat EvSet ExplicitEvs",
    "mrc_host.congestion": "FixedWindow Nscc Rule",
    "mrc_host.device": "Device",
    "mrc_host.errors": "MrcError StateError TransitionError BusyError ResourceError UnknownEvError "
    "UnsupportedError DeviceError",
    "mrc_host.collectives": "Communicator Pipeline Work Collective Algorithm CollectiveError",
    "mrc_host.diagnosis": "",
    "mrclab.packets": "",
    "mrclab.check": "Settings Finding Report",
    "mrclab.check.monitor": "MrcMonitor",
    "mrclab.foreign": "",
    "mrclab.cosim.build": "simulator run_cocotb",
    "mrclab.cosim.harness": "NicHarness",
    "mrclab.cosim.memory": "MemorySlave StoredMemory",
    "mrclab.cosim.device": "CocotbDevice",
}
"""The names of each module that are for users. Without any, they are its `__all__`."""
INTERNAL = {
    "Study": "Study key figures one_run listing",
    "Cluster": "inject",
    "Context": "Context",
    "ProtectionDomain": "ProtectionDomain",
    "CompletionQueue": "CompletionQueue",
    "MemoryRegion": "MemoryRegion",
    "QueuePair": "QueuePair",
    "Controller": "Controller",
    "EvProfile": "EvProfile",
    "CcProfile": "CcProfile",
    "Work": "Work",
    "Attachment": "Attachment",
}
"""Members and constructors that only mrclab calls. What the manual shows has to stay, so it omits these."""

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def page() -> str:
    parts = [
        "The guides are [Compare, sweep and plot](../sweep.md#from-python), "
        "[Write host software](../verbs.md), [Collectives](../collectives.md), "
        "[Check a capture](../check.md) and [cocotb](../cocotb.md).",
        ", ".join(f"[{name}](#{name.replace('.', '')})" for name in API),
    ]
    for name, chosen in API.items():
        module = import_module(name)
        parts.append(f"## {name}")
        for each in chosen.split() or module.__all__:
            parts += [f"### {each}", *_entry(getattr(module, each))]
    return document("Python API", "the docstrings", parts)


@cache
def _definitions(module: str) -> dict[str, Any]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: node for node in tree.body if isinstance(node, ast.ClassDef | _Function)}


def _entry(thing: Any) -> Iterator[str]:
    if hasattr(thing, "__args__"):
        yield "One of " + ", ".join(f"`{each.__name__}`" for each in thing.__args__) + "."
        return
    node = _definitions(thing.__module__)[thing.__name__]
    if isinstance(node, _Function):
        yield f"`{_signature(node)}`"
        yield prose(ast.get_docstring(node))
        return
    if issubclass(thing, Exception):
        yield f"A kind of `{thing.__base__.__name__}`."
    yield prose(ast.get_docstring(node))
    fields, calls = {}, {}
    for owner in reversed([each for each in thing.__mro__ if each.__module__.startswith("mrc")]):
        docs = field_docs(owner)
        for member in _definitions(owner.__module__)[owner.__name__].body:
            match member:
                case ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]):
                    fields[name] = f"`{ast.unparse(member)}`", docs.get(name, "")
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    name = thing.__name__ if member.name == "__init__" else member.name
                    if not any(ast.unparse(each).endswith(".setter") for each in member.decorator_list):
                        calls[name] = f"`{_signature(member, name)}`", ast.get_docstring(member) or ""
    # A list, since annotations have `|`, which Markdown's dialects escape differently in a table.
    hidden = INTERNAL.get(thing.__name__, "").split()
    members = [each for name, each in (fields | calls).items() if name[0] != "_" and name not in hidden]
    yield "\n".join(f"- {form}{': ' * bool(doc)}{prose(' '.join(doc.split()))}" for form, doc in members)


def _signature(function: _Function, name: str | None = None) -> str:
    name = name or function.name
    returns = ast.unparse(function.returns).strip("'") if function.returns else "None"
    if any(ast.unparse(each).endswith("property") for each in function.decorator_list):
        return f"{name}: {returns}"
    arguments = deepcopy(function.args)
    for each in arguments.posonlyargs, arguments.args:
        each[:] = [argument for argument in each if argument.arg not in ("self", "cls")]
    prefix = "await " * isinstance(function, ast.AsyncFunctionDef)
    return f"{prefix}{name}({ast.unparse(arguments)})" + (f" -> {returns}" if returns != "None" else "")
