"""The parts of the ICL paper: memory, miners, samplers and losses."""
