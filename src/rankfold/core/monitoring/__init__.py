"""Alarm limits, events and drift."""
