"""Plots: what each shows, and the two ways to draw it."""
