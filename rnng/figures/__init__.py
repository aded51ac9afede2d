"""Figures and the study's report."""
