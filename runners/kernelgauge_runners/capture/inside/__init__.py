"""What runs in the scripts' own processes, whichever library they use.

Their interpreter may lack kernelgauge's dependencies, so importing these files needs only the standard library.
"""
