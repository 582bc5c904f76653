"""Measures the cells of suites. `session.measure` does the whole job.

    supervisor ──control── fork server (has imported torch, never touches the GPU)
         │                      │ fork
         └─────requests───── worker

Cells run in a worker process, so one that crashes or hangs costs only itself. A fork is ready in about a second, where
importing torch again takes several. `worker/` holds what runs in those two processes, and the files here what runs in
the supervisor, which needs no torch. This file imports nothing, because a worker may run in another interpreter.
"""
