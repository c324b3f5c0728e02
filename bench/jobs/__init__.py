"""The jobs of overview.py, a module an area."""
