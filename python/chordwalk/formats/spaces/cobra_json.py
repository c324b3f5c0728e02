"""Metabolic models in cobra's JSON. The YAML of cobra and RAVEN has the same keys."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from chordwalk.errors import InvalidFile, listing
from chordwalk.formats.spaces.common import not_continuous, row_limits
from chordwalk.formats.spaces.network import Network
from chordwalk.formats.text import read_text
from chordwalk.formats.trees import require_shallow, too_deep, values_within
from chordwalk.spaces.polytope import Polytope

# GECKO's ec- tables record the enzyme data that the stoichiometry already holds.
_KNOWN_PARTS = {
    *("metabolites", "reactions", "genes", "compartments", "groups", "objective", "objectives"),
    *("id", "name", "description", "version", "notes", "annotation", "metaData", "sbml_info"),
    *("ec-rxns", "ec-enzymes"),
}
# Stands for the value of a key that is given twice. That matters only if the key is used.
_REPEATED = object()


def read_json(path: Path) -> Polytope:
    text = read_text(path)
    try:
        model = json.loads(text, object_pairs_hook=from_pairs)
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise InvalidFile(f"This is not well-formed JSON: {error}.") from None
    require_shallow(model, values_within)
    return from_document(model)


def from_pairs(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        counts = Counter(key for key, _ in pairs)
        mapping |= {key: _REPEATED for key, count in counts.items() if count > 1}
    return mapping


def from_document(document: Any) -> Polytope:
    """The region of a model that has been parsed into dicts, lists, texts and numbers."""
    model = _mapping(document, "The model")
    metabolites, reactions = _entries(model, "metabolites"), _entries(model, "reactions")
    parts = [key for key, value in model.items() if value and isinstance(value, list | dict)]
    if unknown := [key for key in parts if key not in _KNOWN_PARTS]:
        raise InvalidFile(
            f"The model has {listing(unknown)}, which cobra's format does not define and which "
            "may change the region. Remove that, and add any constraints with Polytope.parse."
        )
    network = Network()
    for name, metabolite in metabolites:
        # Early versions of cobra gave each balance a right-hand side and a sense.
        value = _number(metabolite, "_bound", name) if "_bound" in metabolite else 0
        limits = row_limits(str(metabolite.get("_constraint_sense", "E")), value, name)
        boundary = "unconstrained" in metabolite and _number(metabolite, "unconstrained", name) != 0
        network.add_metabolite(name, name, boundary=boundary, limits=limits)
    for name, reaction in reactions:
        if reaction.get("variable_kind", "continuous") != "continuous":
            raise not_continuous([name])
        lower, upper = (_number(reaction, key, name) for key in ("lower_bound", "upper_bound"))
        network.add_variable(name, lower, upper)
        network.add_objective_term(name, reaction.get("objective_coefficient") or 0)
        terms = _mapping(_get(reaction, "metabolites", name), f"The metabolites of {name}")
        for metabolite_name in terms:
            network.add_term(name, metabolite_name, _number(terms, metabolite_name, name))
    return network.polytope()


def _mapping(value: Any, what: str) -> dict[str, Any]:
    """YAML writes an ordered mapping as a list of one-key mappings, and an empty one as nothing."""
    if isinstance(value, dict):
        return value
    if value == "" or (isinstance(value, list) and all(isinstance(each, dict) for each in value)):
        return from_pairs([pair for each in value for pair in each.items()])
    raise InvalidFile(f"{what} must have keys and values, as in cobra's format.")


def _entries(model: dict[str, Any], key: str) -> list[tuple[str, dict[str, Any]]]:
    """The metabolites or the reactions, each with its id."""
    listed = _get(model, key, "the model") or []
    if not isinstance(listed, list):
        raise InvalidFile(f"The {key} must be a list, as in cobra's format.")
    entries = []
    for at, each in enumerate(listed, 1):
        entry = _mapping(each, f"Entry {at} of the {key}")
        name = _get(entry, "id", f"entry {at} of the {key}")
        if not isinstance(name, str | int):
            raise InvalidFile(f"The id of entry {at} of the {key} is not text.")
        entries.append((str(name), entry))
    return entries


def _get(mapping: dict[str, Any], key: str, owner: str) -> Any:
    if key not in mapping:
        raise InvalidFile(f"The key {key!r} is missing from {owner}.")
    if (value := mapping[key]) is _REPEATED:
        raise InvalidFile(f"The key {key!r} is given twice in {owner}.")
    return value


def _number(mapping: dict[str, Any], key: str, owner: str) -> float:
    """cobra's JSON has infinity as the text "inf", and YAML as .inf."""
    value = _get(mapping, key, owner)
    try:
        return float(value.lower().replace(".inf", "inf") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        shown = "a list or a mapping" if isinstance(value, list | dict) else repr(value)
        raise InvalidFile(f"In {owner}, {key} is {shown}, which is not a number.") from None
