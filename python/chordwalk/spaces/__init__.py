"""Where points may lie, and how they are weighted."""
