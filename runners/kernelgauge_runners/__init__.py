"""Measures suites on a device and delivers the run documents.

A capture imports this before pytest loads our plugin, which would warn of that but for the word PYTEST_DONT_REWRITE.
"""
