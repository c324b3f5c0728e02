from . import accumulators, diagnostics, gibbs, polytopes, tables, targets, walks

__all__ = ["accumulators", "diagnostics", "gibbs", "polytopes", "tables", "targets", "walks"]
