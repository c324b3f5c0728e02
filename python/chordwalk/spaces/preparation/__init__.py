"""From a polytope as the user wrote it to one that is easy to walk in."""
