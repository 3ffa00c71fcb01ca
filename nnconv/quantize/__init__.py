"""Post-training quantization: run the float graph, choose ranges, and mark them in the IR."""
