from . import accumulators, diagnostics, gibbs, polytopes, sensitivity, tables, targets, walks

__all__ = [
    "accumulators",
    "diagnostics",
    "gibbs",
    "polytopes",
    "sensitivity",
    "tables",
    "targets",
    "walks",
]
