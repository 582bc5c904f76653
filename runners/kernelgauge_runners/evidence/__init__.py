"""What is recorded beside the timings: the device, the software, the card's state and each cell's kernels.

The files are divided by what they import, since a supervisor loads no torch and a captured script may lack pydantic.
"""
