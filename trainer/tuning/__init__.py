"""Ways to spend less arithmetic on a CPU. None changes a result."""
