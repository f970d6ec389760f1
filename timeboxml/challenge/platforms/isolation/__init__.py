"""The folder that a rehearsal puts on PYTHONPATH. It must hold nothing else."""
