"""Every key of a scenario file, with its unit, its range and its default. A module for each section.

The docstrings of sections and fields are for users: the JSON Schema and the reference are made from them.
"""
