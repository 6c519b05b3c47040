"""Alarms that use the rows before."""
