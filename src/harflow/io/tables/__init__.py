"""Delimited text files and workbooks."""
