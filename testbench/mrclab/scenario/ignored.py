"""The keys of `transport` that a scenario sets to no effect."""

from collections.abc import Callable, Iterator

from mrclab.scenario.fields import Given
from mrclab.scenario.schema.file import ScenarioFile
from mrclab.scenario.schema.transport import Transport

_OF_NSCC = ("target_delay", "gain", "gamma", "max_md_jump", "quick_adapt", "qa_gate", "backoff", "rules")
_OF_MRC = (
    *("paths", "selection", "ev_min_active", "probe_period", "scout_every", "reorder", "tail_probes"),
    *(
        "context",
        "plane_load",
        "sack_threshold",
        "timestamps",
        "service_time",
        "dynamic_mpr",
        "flow_control",
        *_OF_NSCC,
    ),
)
_NAMES = {field.alias or name: name for name, field in Transport.model_fields.items()}


def ignored_keys(file: ScenarioFile, completed: Callable[[Transport[Given]], Transport]) -> Iterator[str]:
    """A note for each section with such keys. One that is set to its default is not worth one."""
    merged = file.transports()
    sections = [("transport", file.transport, merged)]
    sections += [
        (f"traffic.{index}.transport", entry.transport, [merged[index]])
        for index, entry in enumerate(file.traffic)
        if entry.transport.model_fields_set
    ]
    for where, section, users in sections:
        keys = [key for key in section.given_keys() if all(key in _ignored_by(each) for each in users)]
        if not keys:
            continue
        user = users[0]
        kept = {name: value for name, value in user.given().items() if name not in map(_NAMES.get, keys)}
        usual, asked = completed(Transport[Given].model_construct(**kept)), completed(user)
        if keys := [key for key in keys if getattr(usual, _NAMES[key]) != getattr(asked, _NAMES[key])]:
            why = "congestion is none" if user.congestion == "none" else f"the transport is {user.kind}"
            yield f"{where}: {', '.join(keys)} {'are' if keys[1:] else 'is'} ignored, because {why}"


def _ignored_by(transport: Transport[Given]) -> tuple[str, ...]:
    uncontrolled = transport.congestion == "none"
    if transport.kind == "roce":
        return (*_OF_MRC, "dcqcn") if uncontrolled else _OF_MRC
    return ("dcqcn", "base_rtt", *_OF_NSCC) if uncontrolled else ("dcqcn",)
