"""The work of each rule: `run_step(inputs, output, **settings)`, a thin caller of the library.

`inputs` holds the upstream artifacts by role, and `output` is the directory to fill. A job's key
covers all that its step imports, so steps with different imports are separate modules.
"""
