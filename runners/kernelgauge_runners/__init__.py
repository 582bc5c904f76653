"""Measures suites on a device and delivers the run documents."""
