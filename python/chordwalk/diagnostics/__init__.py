"""Whether chains can be trusted."""
