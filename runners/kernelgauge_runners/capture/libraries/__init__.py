"""The hooks, one file for each library. Like `inside`, they run in the scripts' own processes.

A file has a function `install(module)`. `inside/startup.py` lists the modules that each file hooks, and calls it as
soon as a script has imported one. The hooks pass each cell to `Recorder.select`, and then run it within
`Recorder.measuring`.
"""
