"""Whole studies around a simulator."""
