"""Runs cells in a process that may crash or hang.

    supervisor ──control── nursery (has imported torch, never touches the GPU)
         │                    │ fork
         └─────requests──── worker

Forking from the nursery makes a fresh worker in about a second, where importing torch again takes several.
"""
