"""Sliding windows over pictures.

Pictures are (images, planes, rows, values), contiguous along the last axis; interleaved colour is a row whose
neighbours lie `spacing` values apart. No padded copy exists. Instead, `rows` and `columns` give, for each
position of the padded picture, the row or value to read, or -1 for the constant `fill`. `rows` starts at the
first window of `out`, so a band of a picture is just a slice of both. `run` is the stretch of `columns`,
as (start, stop), that counts up by one.
"""
