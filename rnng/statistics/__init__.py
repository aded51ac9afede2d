"""Contrasts, intervals and regressions on tables of words."""
