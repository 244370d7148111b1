"""The rules by which structures are accepted, and by which a change reaches those derived from it."""

from collections.abc import Iterable, Mapping

from OncoDLLib.core.mask import Mask
from OncoDLLib.workflow.case_format import State, StructureRecord
from OncoDLLib.workflow.protocol import tumour_conflict

Records = dict[str, StructureRecord]


def set_state(records: Records, name: str, state: State) -> None:
    records[name] = records[name].model_copy(update={"state": state})


def reopen(records: Records, name: str) -> None:
    """Back to awaiting a decision, unless it is made from something rejected."""
    if any(records[source].state == "rejected" for source in records[name].spec.sources):
        set_state(records, name, "rejected")
    else:
        set_state(records, name, "edited" if records[name].is_edited else "proposed")


def with_dependants(records: Records, names: Iterable[str]) -> list[str]:
    found = list(names)
    for name, record in records.items():
        if name not in found and not set(found).isdisjoint(record.spec.sources):
            found.append(name)
    return found


def conflict(records: Records, masks: Mapping[str, Mask], name: str) -> str:
    kept = (record.spec for record in records.values() if record.state != "rejected")
    found = tumour_conflict(records[name].spec, kept, masks)
    return found and f"{found} Correct the contours; or reject {name}, and make a new target of your own."


def why_not_acceptable(records: Records, masks: Mapping[str, Mask], name: str) -> str:
    if masks[name].is_empty:
        return f"{name} is empty, so it cannot be accepted. Draw it, or reject it."
    if records[name].spec.is_unmarked:
        return f"Mark {name} as GTVp, GTVn or physiological first."
    if waiting := [source for source in records[name].spec.sources if records[source].state != "accepted"]:
        return f"{name} is made from {' and '.join(waiting)}. Accept that first."
    return conflict(records, masks, name)
