"""Figures and the report. They need the extra `plots`."""
