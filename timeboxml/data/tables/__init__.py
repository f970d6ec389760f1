"""People's own tables: files in, cells as they were written out, and back again.

pyarrow and openpyxl are imported inside functions, since no platform's image has them.
"""
