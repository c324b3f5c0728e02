from . import accumulators, diagnostics, gibbs, polytopes, targets, walks

__all__ = ["accumulators", "diagnostics", "gibbs", "polytopes", "targets", "walks"]
