"""Operators that both frontends need, written in the IR's own ops."""
